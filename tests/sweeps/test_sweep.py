"""Most of these plan a real sweep and then run its jobs in this process, which is quicker."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

import dqn
from dqn import machine
from dqn.cli import worker as job
from dqn.config.migrations import with_added_keys
from dqn.reports.published import ATARI_5, random_and_human
from dqn.runs.run import Run
from dqn.sweeps import plan, pool
from dqn.sweeps.shares import Share, share_out

SWEEP = "train -m name=s agent=q_learning env=FrozenLake-v1 steps=500 eval.episodes=2"
unix = pytest.mark.skipif(os.name == "nt", reason="needs signals")

ENVS = """
import os, signal
from pathlib import Path
import gymnasium

def make(kind):
    if Path("broken").exists() and kind == "raises":
        raise RuntimeError("no licence")
    if Path("broken").exists() and kind == "dies":
        os.kill(os.getpid(), signal.SIGKILL)
    Path(f"cores-{kind}").write_text(os.environ["OMP_NUM_THREADS"])
    return gymnasium.make("FrozenLake-v1")
"""


@pytest.fixture
def started(monkeypatch):
    """The names of the jobs that were run."""
    names = []

    def run_here(directories, shares, modules, on_end, to_log):
        for directory in directories:
            names.append(directory.name)
            job.main(str(directory), *modules)
            on_end(directory)

    monkeypatch.setattr(pool, "run_jobs", run_here)
    return names


def states():
    return [row["state"] for row in dqn.status("runs/s")]


def test_a_rerun_does_only_what_is_new_however_it_is_spelled(cli, started):
    assert cli(f"{SWEEP} agent.n_step=3,1 seed=0,0").code == 0
    assert [name[:-11] for name in started] == [
        f"FrozenLake-v1_q_learning_n_step-{n}_seed0" for n in (3, 1)
    ]
    assert cli(f"{SWEEP} seed=1,0 device=cpu log.every=50 capture=false").code == 0
    assert len(started) == 3 and "seed1" in started[2]
    assert "Nothing is left" in cli("resume runs/s").out
    assert len(started) == 3


def test_a_job_is_the_run_that_its_settings_give_alone(cli, started):
    cli(f"{SWEEP} seed=1,2 agent.gamma=0.${{seed}} agent.initial_value=1")
    cli(SWEEP.replace("-m", "run_dir=one") + " seed=2 agent.gamma=0.2 agent.initial_value=1")
    swept, alone = Path("runs/s", started[1]), Path("one")
    for name in ("config.yaml", "policy.safetensors"):
        assert (swept / name).read_bytes() == (alone / name).read_bytes()


def test_resume_extends_every_run_and_a_rerun_finds_them(cli, started):
    cli(f"{SWEEP} seed=0,1")
    assert cli("resume runs/s steps=800").code == 0
    assert [row["steps"] for row in dqn.status("runs/s")] == [800, 800]
    assert cli(f"{SWEEP} seed=0,1").code == cli(f"{SWEEP} seed=0,1 steps=800").code == 0
    assert len(started) == 4
    assert "already at step 800" in cli("resume runs/s steps=600").err
    assert "would corrupt" in cli("resume runs/s agent.gamma=0.5").err


def edit_summary(directory, **facts):
    path = Path(directory, "summary.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | facts))


def files():
    return {path: path.read_bytes() for path in Path("runs").rglob("*") if path.is_file()}


def test_a_run_that_stopped_early_is_finished(cli, started):
    cli(SWEEP)
    edit_summary(Path("runs/s", started[0]), steps=100, stopped_early=True, stop_step=100)
    assert "Nothing is left" in cli(SWEEP).out
    assert "Nothing is left" in cli("resume runs/s").out


@pytest.mark.parametrize(("goal", "steps"), [("null", 500), ("2", 500), ("-2", 100)])
def test_a_run_that_reached_its_goal_goes_on_to_a_higher_one_or_none(cli, started, goal, steps):
    sweep = f"{SWEEP} eval.every=100 eval.stop_at=-1"
    cli(sweep)
    assert "Nothing is left" in cli(sweep).out and "Nothing is left" in cli("resume runs/s").out
    assert cli(f"resume runs/s eval.stop_at={goal}").code == 0
    assert [row["steps"] for row in dqn.status("runs/s")] == [steps]
    assert Run(Path("runs/s", started[0])).config.eval.stop_at == yaml.safe_load(goal)
    assert "Nothing is left" in cli(f"resume runs/s eval.stop_at={goal}").out


def test_a_rerun_without_a_goal_continues_a_run_that_a_resume_gave_one(cli, started):
    cli(f"{SWEEP} eval.every=100")
    cli("resume runs/s steps=900 eval.stop_at=-1")
    assert dqn.status("runs/s")[0]["steps"] < 900
    cli(f"{SWEEP} eval.every=100")
    assert [row["steps"] for row in dqn.status("runs/s")] == [900]


@pytest.mark.parametrize("status", ["finished", "interrupted", "failed"])
def test_no_run_is_touched_if_one_has_lost_its_checkpoint(cli, started, status):
    cli(f"{SWEEP} seed=0,1")
    edit_summary(Path("runs/s", started[1]), status=status)
    shutil.rmtree(Path("runs/s", started[1], "checkpoint"))
    before = files()
    assert cli("resume runs/s steps=900").code == 2
    assert files() == before


FIRST_RELEASE = (
    "train -m name=s agent=rainbow env=CartPole-v1 steps=400 num_envs=2 eval.episodes=2 "
    "agent.batch_size=8 agent.learning_starts=100 agent.replay.capacity=300 agent.hidden=8 "
    "agent.atoms=11 agent.standardize_inputs=false agent.normalize_targets=false "
    "agent.reward_unit=1"
)
FIRST_RELEASE_HASH = "3ae0fcf714"  # as that release ended the name of this command's run


@pytest.fixture
def old_run():
    directory = Path(f"runs/s/CartPole-v1_rainbow_seed0_{FIRST_RELEASE_HASH}")
    return shutil.copytree(Path(__file__).parents[1] / "data/format1/rainbow_cartpole", directory)


def edit_config(directory, change):
    config = yaml.safe_load((directory / "config.yaml").read_text())
    change(config)
    (directory / "config.yaml").write_text(yaml.safe_dump(config))


def test_a_sweep_of_the_first_release_is_known_by_its_settings(cli, started, old_run):
    old_run.rename("runs/s/renamed")
    assert "Nothing is left" in cli(FIRST_RELEASE).out


def test_it_is_known_by_its_name_once_extended(cli, started, old_run):
    edit_config(old_run, lambda config: config.update(steps=800))
    edit_summary(old_run, steps=800, target_steps=800)
    assert "Nothing is left" in cli(FIRST_RELEASE).out


def test_it_is_known_with_a_relative_path(cli, started, old_run):
    edit_config(old_run, lambda config: config["agent"].update(warm_start="runs/base"))
    assert "Nothing is left" in cli(f"{FIRST_RELEASE} agent.warm_start=runs/base").out


def test_old_and_new_runs_are_seeds_of_one_method(old_run):
    def as_new(config):
        config |= {"seed": 1, "capture": False}
        config |= with_added_keys(config) | {"action_mask": "auto", "image_channels": "auto"}
        config["agent"]["max_grid_side"] = 20

    new = shutil.copytree(old_run, Path("runs/s/new"))
    edit_config(new, as_new)
    edit_summary(new, seed=1, source_hash="new")
    report = dqn.report("runs/s", pool_sources=True)
    assert [row["seeds"] for row in report.tables["scores"]] == [2]


def test_a_parts_argument_is_swept_and_named(cli, monkeypatch):
    monkeypatch.setattr(pool, "run_jobs", lambda *args, **kwargs: None)
    words = "agent.exploration=boltzmann agent.exploration_kwargs.temperature=0.25,0.5"
    cli(f"train -m name=s env=CartPole-v1 {words}")
    runs = sorted(Path("runs/s").iterdir())
    assert [run.name.split("_")[2] for run in runs] == [
        f"exploration.temperature-{value}" for value in (0.25, 0.5)
    ]
    assert Run(runs[1]).config.agent.exploration_kwargs == {"temperature": 0.5}


def test_a_sweep_takes_a_file_and_any_text(cli, started):
    Path("mine.yml").write_text("agent: q_learning\nenv: FrozenLake-v1\nsteps: 200\n")
    assert cli("train mine.yml -m name=übung seed=0,1").code == 0
    assert len(dqn.status("runs/übung")) == 2


def test_a_pending_job_finds_a_relative_path_from_elsewhere(cli, started, monkeypatch):
    cli("train agent=q_learning env=FrozenLake-v1 steps=200 run_dir=base")
    with monkeypatch.context() as queued:
        queued.setattr(pool, "run_jobs", lambda *args, **kwargs: None)
        cli(f"{SWEEP} agent=td agent.policy=base")
    monkeypatch.chdir("runs")
    assert cli("resume s").code == 0


def test_a_sweep_keeps_a_secret_and_tells_its_values_apart(cli, started, monkeypatch):
    secret = "env_kwargs.map_name=${oc.env:MAP}"
    for value in ("8x8", "8x8", "4x4"):
        monkeypatch.setenv("MAP", value)
        assert cli(f"{SWEEP} {secret}").code == 0
    assert len(set(started)) == len(started) == 2
    assert not any("8x8" in str(path) or b"8x8" in data for path, data in files().items())
    run = f"runs/s/{started[1]}"
    assert "--import oc.env:MAP" in cli(f"resume {run} steps=600 launcher=local").err
    assert cli(f"resume {run} steps=600 launcher=local {secret}").code == 0


def test_edited_source_is_never_skipped_or_pooled_in_silence(cli, started, monkeypatch):
    cli(f"{SWEEP} seed=0")
    monkeypatch.setattr("dqn.config.identity._package_hash", lambda: "edited")
    assert "source code has changed since 1 run" in cli(f"{SWEEP} seed=0,1").err
    assert [row["seeds"] for row in dqn.report("runs/s").tables["scores"]] == [1, 1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("agent.gamma=0.9,7", "gamma"),
        ("env=FrozenLake-v1,FrozenLaek-v1", "Did you mean FrozenLake-v1"),
        ("env=FrozenLake-v1,absent:make", "absent cannot be imported"),
        ("name=a,b", "one directory"),
        ("games=atari5,atari57", "one games"),
        ("seed=range(0,0)", "no job"),
        ("seed=range(1000000000)", "1,000,000,000 jobs, and the limit is 100,000"),
        ("seed=shuffle(range(1000)) agent.gamma=range(0,1,0.001)", "1,000,000 jobs"),
        ("seed=range(0,5,0)", "no end"),
        ("env_kwargs.map_name=${oc.env:NOT_SET}", "NOT_SET is not set"),
        ("seed=0,1 threads=2 launcher=parallel hydra.launcher.n_jobs=2", "more than the cores"),
    ],
)
def test_one_bad_job_is_refused_before_any_directory(cli, words, message):
    result = cli(f"{SWEEP} {words}")
    assert (result.code, message in result.err) == (2, True), result.err
    assert not Path("runs").exists()


@pytest.mark.parametrize(("games", "count"), [("atari5", 5), ("atari100k", 26), ("atari57", 57)])
def test_game_sets(cli, monkeypatch, games, count):
    names = []
    monkeypatch.setattr(plan.Job, "freeze", lambda job: names.append(job.config.env))
    monkeypatch.setattr(pool, "run_jobs", lambda *args, **kwargs: None)
    cli(f"train games={games}")
    assert len(set(names)) == count
    assert set(names) <= (ATARI_5 if games == "atari5" else random_and_human()).keys()


def test_a_job_keeps_the_preset_as_it_was_at_submission(cli, started, monkeypatch):
    preset = Path("mine/agent/own.yaml")
    preset.parent.mkdir(parents=True)
    preset.write_text("defaults: [q_learning, _self_]\ngamma: 0.5\n")
    with monkeypatch.context() as queued:
        queued.setattr(pool, "run_jobs", lambda *args, **kwargs: None)
        cli(f"{SWEEP} agent=own --config-dir mine")
    assert states() == ["pending"]
    preset.write_text("defaults: [q_learning, _self_]\ngamma: 0.1\n")
    assert cli("resume runs/s").code == 0
    assert Run(Path("runs/s", started[0])).config.agent.gamma == 0.5


@unix
def test_jobs_that_fail_or_die_stop_no_other_and_run_again_alone(cli, monkeypatch):
    Path("sweep_envs.py").write_text(ENVS)
    Path("broken").touch()
    monkeypatch.setattr(machine, "usable_cores", lambda: 5)
    kinds = "env=sweep_envs:make env_kwargs.kind=dies,raises,works"
    line = f"{SWEEP} {kinds} launcher=parallel hydra.launcher.n_jobs=2"
    result = cli(line)
    assert (result.code, states()) == (1, ["failed", "failed", "finished"])
    assert "no licence" in result.err and "killed by signal 9" in result.err
    assert "no licence" in next(Path("runs/s").glob("*raises*/error.log")).read_text()
    assert Path("cores-works").read_text() == "2"

    assert "--import sweep_envs" in cli("resume runs/s").err
    Path("broken").unlink()
    Path("cores-works").unlink()
    assert cli("resume runs/s --import sweep_envs").code == 0
    assert states() == ["finished"] * 3
    assert not Path("cores-works").exists()


@unix
def test_a_signal_saves_the_running_job_and_starts_no_other():
    words = f"{SWEEP} steps=1e12 checkpoint.every=1e6 seed=0,1".split()
    with subprocess.Popen([sys.executable, "-m", "dqn", *words], stderr=subprocess.PIPE) as sweep:
        while sweep.poll() is None and not list(Path().glob("runs/s/*/policy.safetensors")):
            time.sleep(0.05)
        sweep.terminate()
        assert b"dqn resume runs/s" in sweep.communicate()[1]
    assert (sweep.returncode, states()) == (128 + signal.SIGTERM, ["interrupted", "pending"])
    summary = json.loads(next(Path("runs/s").glob("*seed0*/summary.json")).read_text())
    assert summary["checkpoint_steps"] == summary["steps"]


@unix
def test_submitit_runs_frozen_jobs_and_a_resume_never_obeys_the_record(cli):
    assert cli(f"{SWEEP} hydra/launcher=submitit_local").code == 0
    assert states() == ["finished"]
    result = cli("resume runs/s steps=900")
    assert (result.code, "hydra/launcher=submitit_local" in result.err) == (2, True)


def test_the_slurm_preset_demands_a_gpu_and_requeues(cli):
    assert "device: cuda" in cli("train launcher=slurm --cfg job").out
    launcher = cli("train launcher=slurm --cfg hydra -p hydra.launcher").out
    assert "gres: gpu:1" in launcher and "max_num_timeout: 0" not in launcher


@pytest.mark.parametrize(
    ("words", "env", "jobs"),
    [
        ("-m env=Qbert,Pong agent=glob(rainbow) seed=range(3,5)", "Qbert", 4),
        ("launcher=slurm games=atari5 agent=rainbow,dqn seed=3,4", "BattleZone", 20),
    ],
)
def test_cfg_prints_the_first_job_and_starts_none(cli, started, words, env, jobs):
    result = cli(f"train {words} --cfg job")
    config = yaml.safe_load(result.out)
    assert (config["env"], config["agent"]["name"], config["seed"]) == (env, "rainbow", 3)
    assert f"first of {jobs} jobs" in result.err
    assert not started and not Path("runs").exists()


def test_cfg_keeps_a_sweeps_launcher_and_hides_its_secrets(cli, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cr3t")
    sweep = "train launcher=slurm seed=0,1 hydra.launcher.mem_gb=7 env_kwargs.a=${oc.env:TOKEN}"
    assert cli(f"{sweep} --cfg hydra -p hydra.launcher.mem_gb").out == "7\n"
    assert "a: ${oc.env:TOKEN}" in cli(f"{sweep} --cfg job --resolve").out


@pytest.mark.parametrize(
    ("jobs", "threads", "n_jobs", "gpus", "expected"),
    [
        (20, "auto", -1, "", [Share(1)] * 8),
        (3, "auto", -1, "", [Share(2)] * 3),
        (20, 4, -1, "", [Share(4)] * 2),
        (20, "auto", -1, "57", [Share(4, "5"), Share(4, "7")]),
        (20, "auto", 4, "57", [Share(2, "5"), Share(2, "7")] * 2),
    ],
)
def test_eight_cores_are_shared_out(configure, jobs, threads, n_jobs, gpus, expected):
    assert share_out([configure(f"threads={threads}")] * jobs, n_jobs, 8, gpus) == expected
