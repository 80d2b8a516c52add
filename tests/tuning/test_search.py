"""Most of these run a real search's trials in this process, which is quicker."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import dqn
from dqn.cli import worker
from dqn.runs.run import Run
from dqn.sweeps import pool

# Two steps to the right earn 10. With gamma near 0 the agent takes the 1 that ends the episode.
ENV = """
import gymnasium
from pathlib import Path

class Corridor(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Discrete(2)

    def __init__(self, token=None):
        if Path("broken").exists():
            raise RuntimeError(f"no licence for {token}")

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return 0, {}

    def step(self, action):
        if action == 0:
            return self.at, 1.0, True, False, {}
        self.at += 1
        return self.at, 10.0 * (self.at == 2), self.at == 2, False, {}
"""
TUNE = "tune mine.yaml name=s env=corridor:Corridor --space space.yaml --seeds 2"
ROOT = Path("runs/s")


@pytest.fixture(autouse=True)
def files():
    Path("corridor.py").write_text(ENV)
    Path("mine.yaml").write_text(
        "agent: q_learning\nagent.gamma: 0.0\nsteps: 200\neval.episodes: 1"
    )
    Path("space.yaml").write_text("agent.gamma: [0.01, 0.6, 0.7, 0.8, 0.9]")
    yield
    sys.modules.pop("corridor", None)


@pytest.fixture
def started(monkeypatch):
    """The names of the runs that were started."""
    names = []

    def run_here(directories, shares, modules, on_end, to_log):
        for directory in directories:
            names.append(directory.name)
            worker.main(str(directory), *modules)
            on_end(directory)

    monkeypatch.setattr(pool, "run_jobs", run_here)
    return names


def trials(root=ROOT):
    return json.loads((root / "study.json").read_text())["trials"]


def test_the_winner_is_checked_on_fresh_seeds_and_can_be_trained(cli, started, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    line = f"{TUNE} env_kwargs.token=${{oc.env:TOKEN}} --trials 9 --seeds 4"
    done = cli(line)
    assert "Tuning helped: the winner scores 9 more" in done.out
    assert "No untried combination was found after 5 trials" in done.err
    result = json.loads((ROOT / "result.json").read_text())
    assert (result["tuned"], result["defaults"]) == ([10] * 4, [1] * 4)
    seeds = [{row["seed"] for row in dqn.status(ROOT / part)} for part in ("trials", "check")]
    assert seeds == [{0}, {1001, 1002, 1003, 1004}]

    assert cli("train runs/s/best.yaml seed=1 run_dir=again log.clip_frames=0").code == 0
    assert Run(Path("again")).score == 10
    assert "${oc.env:TOKEN}" in (ROOT / "best.yaml").read_text()
    assert not [p for p in ROOT.rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]

    started.clear()
    assert cli(line).out.endswith(done.out[done.out.index("5 trials") :]) and not started


def test_a_hopeless_trial_is_pruned_and_more_trials_can_be_added(cli, started):
    Path("space.yaml").write_text("agent.gamma: {low: 0, high: 0.05}")  # each of these scores 1
    cli(f"{TUNE} --trials 4")
    study = json.loads((ROOT / "study.json").read_text())
    for trial in study["trials"]:
        trial["curve"] = dict.fromkeys(trial["curve"], 10)
    (ROOT / "study.json").write_text(json.dumps(study))
    started.clear()
    assert "pruned at step 80" in cli(f"{TUNE} --trials 5").err  # the first after a third of 200
    assert cli(f"{TUNE} --trials 6 --no-prune").code == 0
    assert started == ["004", "005"]
    assert [trial["state"] for trial in trials()[4:]] == ["pruned", "complete"]
    assert [row["steps"] for row in dqn.status(ROOT / "trials")[4:]] == [80, 200]


def test_another_search_and_an_edited_study_are_refused_unchanged(cli, started):
    cli(f"{TUNE} --trials 1")
    before = {path: path.read_bytes() for path in ROOT.rglob("*") if path.is_file()}
    assert "it has steps=200, and this one has 300" in cli(f"{TUNE} steps=300").err
    assert "for agent.gamma it searches" in cli(TUNE.replace("--space space.yaml", "")).err
    assert before == {path: path.read_bytes() for path in ROOT.rglob("*") if path.is_file()}

    Path("planted.py").write_text("open('imported', 'w')")
    study = json.loads((ROOT / "study.json").read_text())
    study["trials"][0] |= {"state": "unfinished", "params": {"env": "planted:make"}}
    (ROOT / "study.json").write_text(json.dumps(study))
    assert "has been edited" in cli(TUNE).err and not Path("imported").exists()
    (ROOT / "study.json").write_text("{")
    assert "is damaged" in cli(TUNE).err


def test_a_broken_environment_ends_the_search_until_it_is_mended(cli, started):
    Path("broken").touch()
    failed = cli(f"{TUNE} --trials 5")
    assert failed.code == 1 and "no licence" in failed.err and len(started) == 3
    Path("broken").unlink()
    assert cli(f"{TUNE} --trials 3").code == 0
    assert [trial["state"] for trial in trials()] == ["complete"] * 3


def test_a_refused_command_makes_no_directory(cli):
    for line, message in [
        (TUNE.replace("name=s", ""), "name=NAME"),
        (f"{TUNE} --trials 0", "--trials 0"),
        (f"{TUNE} env=NoSuchThing-v0", "NoSuchThing"),
    ]:
        refused = cli(line)
        assert refused.code == 2 and message in refused.err and not Path("runs").exists()


def test_without_optuna_the_install_line_is_printed(cli, monkeypatch):
    for name in ("sampling", "search"):
        monkeypatch.delitem(sys.modules, f"dqn.tuning.{name}", raising=False)
        monkeypatch.delattr(f"dqn.tuning.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "optuna", None)
    refused = cli(TUNE)
    assert refused.code == 2 and "pip install optuna" in refused.err
    assert cli(f"{TUNE} --show-space").code == 0


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
def test_a_killed_search_repeats_no_finished_trial_and_chooses_the_same(cli, started):
    line = f"{TUNE} launcher=local --trials 3"
    with subprocess.Popen([sys.executable, "-m", "dqn", *line.split()]) as search:
        deadline = time.monotonic() + 60
        while not (ROOT / "trials/001/summary.json").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        search.kill()
    assert cli(line).code == 0
    assert started[:2] == ["001", "002"] and "000" not in started
    cli(line.replace("name=s", "name=whole"))
    assert trials() == trials(Path("runs/whole"))
