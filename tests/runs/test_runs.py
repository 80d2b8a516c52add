"""A run from start to end: its directory, its messages, and using it afterwards."""

import csv
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import yaml
from runs import curves, fingerprint
from safetensors.numpy import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dqn
import tabular
from dqn.runs.run import Run, new_directory

ROOT = Path(dqn.__file__).parent.parent
SHORT = "env=CartPole-v1 steps=1600 agent.hidden=16 eval.episodes=3 log.every=400 device=cpu"
SHORT += " log.clip_frames=0"


def test_a_run_leaves_its_files_curves_and_score(cli):
    result = cli(f"train agent=dqn {SHORT} log.clip_frames=3")
    (directory,) = Path("runs").iterdir()
    summary = json.loads((directory / "summary.json").read_text())
    assert (summary["status"], summary["steps"], summary["updates"]) == ("finished", 1600, 74)
    assert {"versions", "source_hash", "device", "precision", "protocol"} <= summary.keys()

    with (directory / "evaluations.csv").open() as file:
        returns = [float(row["return"]) for row in csv.DictReader(file)]
    assert len(returns) == 3 and summary["eval_return"] == pytest.approx(np.mean(returns))
    assert f"Score: {np.mean(returns):.6g}" in result.out
    assert f"tensorboard --logdir {directory}" in result.out

    with (directory / "episodes.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["step", "return", "length", "seconds"]
    assert all(float(row["return"]) == int(row["length"]) for row in rows)

    logged = curves(directory)
    assert [step for step, _ in logged["train/epsilon"]] == [400, 800, 1200, 1600]
    assert logged["train/epsilon"][-1][1] == pytest.approx(1 - 0.95 * 600 / 20_000)
    tags = "train/episode_return train/loss train/q_mean eval/return perf/steps_per_second"
    assert set(tags.split()) <= logged.keys()
    events = EventAccumulator(str(directory)).Reload()
    assert b"env: CartPole-v1" in events.Tensors("config")[0].tensor_proto.string_val[0]
    assert events.PluginTagToContent("hparams")
    assert events.Images("eval/clip")[0].encoded_image_string.startswith(b"GIF")

    assert json.loads(cli("eval --json", directory).out)["returns"] == returns
    assert (
        len(json.loads(cli("eval --json --episodes 12 --seed 1", directory).out)["returns"]) == 12
    )


def test_the_seed_decides_the_run_and_nothing_else_does(cli):
    others = {
        "often": "eval.every=200 log.every=16 checkpoint.every=300 log.clip_frames=2",
        "seed": "seed=1",
    }
    for name, more in {"plain": "", **others}.items():
        assert cli(f"train {SHORT} agent=rainbow run_dir={name} {more}").code == 0
    assert fingerprint(Path("plain")) == fingerprint(Path("often")) != fingerprint(Path("seed"))


@pytest.mark.parametrize("form", ["first/config.yaml", "--config-path first --config-name config"])
def test_a_runs_config_repeats_it_in_a_new_directory(cli, form):
    cli(f"train {SHORT} agent=per run_dir=first")
    assert cli(f"train {form}").code == 0
    (second,) = Path("runs").iterdir()
    assert fingerprint(second) == fingerprint(Path("first"))


def test_a_run_shorter_than_its_warm_up_says_so(cli):
    result = cli("train env=CartPole-v1 steps=1e2 eval.episodes=0 run_dir=run")
    assert result.code == 0 and "no update" in result.out and "evaluation is off" in result.out


def test_a_capped_evaluation_says_so(cli):
    game = "env=Breakout num_envs=1 steps=1 eval.episodes=1 eval.epsilon=0"
    assert "cap of 30 steps, 120 frames" in cli(f"train {game} eval.max_steps=30 run_dir=run").out
    policy = dqn.load("run")
    assert policy.config.atari.protocol == "sticky"
    assert policy.q_values(np.zeros((3, 4, 84, 84), np.uint8)).shape == (3, 4)
    with pytest.raises(dqn.BadInput, match=r"shape \(210, 160, 3\), not \(4, 84, 84\)"):
        policy.act(np.zeros((210, 160, 3), np.uint8))


def test_the_default_is_the_published_recipe_on_pong(configure):
    config = configure()
    agent = config.agent
    assert (config.env, config.steps, config.eval.epsilon) == ("Pong", 10**7, 0.001)
    assert config.eval.max_steps * 4 == 108_000
    assert (agent.lr, agent.optimizer_eps, agent.gamma, agent.loss) == (
        6.25e-5,
        1.5e-4,
        0.99,
        "mse",
    )
    assert (agent.batch_size, agent.train_every, agent.replay.capacity) == (32, 4, 10**6)
    assert (agent.learning_starts, agent.target_sync) == (20_000, 8_000)
    assert (agent.epsilon.end, agent.epsilon.steps, agent.clip_rewards) == (0.01, 250_000, True)


def test_hydras_flags_work(cli):
    assert yaml.safe_load(cli("train --cfg job agent.lr=1e-4").out)["agent"]["lr"] == 1e-4
    assert "rainbow" in cli("train --help").out
    assert not list(Path().iterdir())


def test_yaml_as_editors_save_it(cli):
    Path("mine/agent").mkdir(parents=True)
    lines = ["# @package _global_", "defaults: [dqn@agent, _self_]", "steps: 1e2", "agent:"]
    lines += ["  double: True", "  replay: {capacity: 1_000}"]
    Path("mine/agent/mine.yaml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert cli("train --config-dir mine agent=mine env=CartPole-v1 run_dir=run").code == 0
    path = Path("run/config.yaml")
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    config = dqn.load("run").config
    assert (config.steps, config.agent.double, config.agent.replay.capacity) == (100, True, 1000)


def test_launches_in_one_second_get_their_own_directories(configure):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(new_directory, [configure()] * 8))) == 8


def test_printed_commands_quote_the_directory(capsys):
    dqn.train("td", "FrozenLake-v1", steps=10, run_dir=Path("a b; $(c)"))
    line = capsys.readouterr().out.splitlines()[-1].removeprefix("Evaluate: ")
    assert shlex.split(line) == ["dqn", "eval", "a b; $(c)"]


def test_a_warm_start_begins_from_the_other_runs_weights(cli):
    cli(f"train {SHORT} run_dir=first")
    cli(f"train {SHORT} steps=16 seed=1 agent.warm_start=first run_dir=second")
    assert fingerprint(Path("first"))["weights"] == fingerprint(Path("second"))["weights"]
    refused = cli(f"train {SHORT} agent.dueling=true agent.warm_start=first run_dir=third")
    assert "do not fit" in refused.err and not Path("third").exists()


def test_a_warm_start_does_not_override_the_support(cli):
    cli(f"train {SHORT} agent=c51 steps=16 run_dir=first")
    result = cli(f"train {SHORT} agent=c51 agent.warm_start=first agent.v_min=0 agent.v_max=500")
    assert result.code == 2 and "atoms from -10 to 10" in result.err


def test_a_deep_run_logs_its_distance_from_the_truth():
    run = dqn.train(env="FrozenLake-v1", steps=1600)
    exact = tabular.value_iteration(tabular.model_of(gymnasium.make("FrozenLake-v1")), 0.99)
    logged = curves(run.directory)
    assert logged["truth/optimal_value"][-1][1] == pytest.approx(exact.v[0], abs=1e-4)
    start_error = np.abs(dqn.load(run.directory).q_values([0]) - exact.q[0]).max()
    assert logged["truth/q_max_error"][-1][1] >= start_error - 1e-4


def test_a_tabular_run_is_optimal_and_never_imports_torch():
    script = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__'); "
    script += "assert 'torch' not in sys.modules"
    overrides = ["agent=q_learning", "env=CliffWalking-v1", "run_dir=run"]
    subprocess.run([sys.executable, "-c", script, ROOT / "train.py", *overrides], check=True)
    assert json.loads(Path("run/summary.json").read_text())["eval_return"] == -13
    tables = load_file("run/policy.safetensors")
    assert (tables["q"].shape, tables["v"].shape) == ((48, 4), (48,))
    assert dqn.load("run").act(36) == 0
    logged = curves(Path("run"))
    assert logged["truth/greedy_value"][-1] == pytest.approx(logged["truth/optimal_value"][-1])

    follower = dqn.train("td", "CliffWalking-v1", steps=5000, overrides=["agent.policy=run"])
    assert follower.score == -13


@pytest.mark.parametrize("agent", tabular.ALGORITHMS)
def test_each_tabular_preset_runs_its_algorithm(configure, agent):
    assert configure(f"agent={agent} env=Taxi-v4").agent == tabular.Settings(algorithm=agent)


def test_a_prediction_run_scores_the_policy_that_it_predicts():
    run = dqn.train("td", "textbook/RandomWalk-v0", steps=1000, eval={"episodes": 400})
    assert run.score == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(
    ("overrides", "threads"),
    [
        ("env=CartPole-v1", 1),
        ("env=Pong agent=fast", 2),
        ("env=Pong agent=fast capture=false", 1),
        ("env=Pong agent=fast capture=false threads=2", 2),
        ("env=Pong agent=fast capture=false agent.batch_size=256", 2),
        ("env=Pong agent=dqn", 2),
    ],
)
def test_only_a_small_network_leaves_a_core_unused(cli, monkeypatch, overrides, threads):
    monkeypatch.setattr("dqn.machine.usable_cores", lambda: 2)
    monkeypatch.delenv("OMP_NUM_THREADS")
    brief = "steps=2 num_envs=2 agent.replay.capacity=1000 agent.learning_starts=500 device=cpu"
    cli(f"train {overrides} {brief} eval.episodes=0 run_dir=run")
    assert Run(Path("run")).summary["threads"] == threads
