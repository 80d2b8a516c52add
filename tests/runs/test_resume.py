"""A run that is stopped, in any way, and resumed ends with the bits of one left alone."""

import gc
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
from runs import curves, fingerprint
from toys import Faulty

import dqn
from dqn import files
from dqn.runs.run import Run

SMALL = (
    "num_envs=4 agent.hidden=16 agent.batch_size=8 agent.learning_starts=100 agent.target_sync=50 "
    "agent.replay.capacity=300 eval.episodes=2 eval.every=400 eval.max_steps=20 log.every=200 "
    "log.clip_frames=0 device=cpu"
)
CARTPOLE = f"env=CartPole-v1 {SMALL} agent=rainbow"
FAULTY = f"env=toys:Faulty {SMALL} steps=1600 checkpoint.every=400"
RUN = Path("run")


def lasting(directory):
    """Also the evaluations and the curves, but for those of speed."""
    logged = {tag: points for tag, points in curves(directory).items() if "perf" not in tag}
    return fingerprint(directory), logged, (directory / "evaluations.csv").read_text()


@pytest.mark.parametrize(
    ("overrides", "steps"),
    [
        (CARTPOLE, 400),
        (f"env=toys:pixels {SMALL} agent=btr agent.network=impala agent.impala_width=1", 120),
        (
            f"env=Breakout {SMALL} num_envs=2 eval.episodes=1 atari.frame_size=36 agent.n_step=3 "
            "agent.replay.store=lz4 threads=2",
            400,
        ),
        (
            f"env=Pong {SMALL} num_envs=2 eval.episodes=1 agent=fast atari.frame_size=36 threads=2",
            200,
        ),
        (f"env=toys:Careless {SMALL} eval.every=300", 400),
        ("agent=dyna_q env=Taxi-v4", 20_000),
        ("agent=sarsa_lambda env=FrozenLake-v1", 200_000),
        ("agent=mc_control env=Blackjack-v1", 1_000),
    ],
)
def test_an_extended_run_equals_a_whole_one_after_moving(cli, overrides, steps):
    cli(f"train {overrides} steps={2 * steps} run_dir=whole")
    cli(f"train {overrides} steps={steps} run_dir=half")
    Path("half").rename(RUN)
    assert cli(f"resume run --import toys steps={2 * steps}").code == 0
    assert fingerprint(RUN) == fingerprint(Path("whole"))
    assert Run(RUN).summary["exact"] and Run(RUN).config.steps == 2 * steps
    assert "has finished" in cli("resume run").out


@pytest.mark.parametrize(
    "overrides",
    [
        f"{CARTPOLE} steps=2400 checkpoint.every=40",
        "agent=q_learning env=Taxi-v4 steps=3e6 checkpoint.every=50000",
    ],
)
def test_killed_processes_end_with_the_same_bits_and_logs(cli, overrides):
    cli(f"train {overrides} run_dir=whole")
    command, rng = ["train", *overrides.split(), "run_dir=run"], random.Random(0)
    for _ in range(2):
        known = set(RUN.glob("checkpoint/state-*s"))
        with subprocess.Popen([sys.executable, "-m", "dqn", *command]) as process:
            while set(RUN.glob("checkpoint/state-*s")) <= known:
                assert process.poll() is None
                time.sleep(0.002)
            assert Run(RUN).summary["status"] == "running"
            time.sleep(rng.random() / 20)
            process.kill()
        assert Run(RUN).summary["status"] == "interrupted"
        command = ["resume", "run"]
    assert cli("resume run").code == 0
    assert lasting(RUN) == lasting(Path("whole"))


@pytest.fixture
def whole(cli):
    cli(f"train {FAULTY} run_dir=whole")
    return lasting(Path("whole"))


def mend_and_resume(cli, monkeypatch):
    monkeypatch.setattr(Faulty, "fault", None)
    result = cli("resume run --import toys")
    assert result.code == 0, result.err
    return lasting(RUN)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"])
def test_a_signal_saves_and_prints_the_command_that_resumes(cli, monkeypatch, whole, name):
    number = getattr(signal, name)
    monkeypatch.setattr(Faulty, "fault", [number])
    result = cli(f"train {FAULTY} env_kwargs.at=260 run_dir=run")
    assert result.code == 128 + number
    assert "from step 1,040: dqn resume run --import toys" in result.err
    assert Run(RUN).recorded()["status"] == "interrupted"
    assert mend_and_resume(cli, monkeypatch) == whole


def test_a_second_ctrl_c_leaves_with_the_last_checkpoint(cli, monkeypatch, whole):
    monkeypatch.setattr(Faulty, "fault", [signal.SIGINT] * 2)
    result = cli(f"train {FAULTY} env_kwargs.at=260 run_dir=run")
    assert result.code == 130 and "from step 800" in result.err
    assert mend_and_resume(cli, monkeypatch) == whole


def test_a_launchers_own_handler_runs_after_the_save(cli, monkeypatch):
    seen = []
    monkeypatch.setattr(Faulty, "fault", [signal.SIGUSR2])
    before = signal.signal(signal.SIGUSR2, lambda *_: seen.append(Run(RUN).recorded()))
    try:
        cli(f"train {FAULTY} env_kwargs.at=260 run_dir=run")
    finally:
        signal.signal(signal.SIGUSR2, before)
    assert [summary["checkpoint_steps"] for summary in seen] == [1040]


@pytest.mark.parametrize(
    ("fault", "at", "said", "kept"),
    [
        ("exception", 260, "RuntimeError: the robot fell over", 800),
        ("exception", 60, "no checkpoint yet", None),
        (float("nan"), 299, "reward was not finite at step 1,196", 800),
        (float("inf"), 210, "reward was not finite at step 840", 800),
    ],
)
def test_a_fault_is_named_and_costs_no_checkpoint(cli, monkeypatch, whole, fault, at, said, kept):
    monkeypatch.setattr(Faulty, "fault", fault)
    result = cli(f"train {FAULTY} env_kwargs.at={at} run_dir=run")
    summary = Run(RUN).summary
    assert result.code == 1 and said in result.err and "Traceback" not in result.err
    assert (summary["status"], summary["checkpoint_steps"]) == ("failed", kept)
    assert mend_and_resume(cli, monkeypatch) == whole


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_non_finite_loss_names_its_step_and_costs_no_checkpoint(whole, bad):
    calls = itertools.count()

    def loss(q, target):
        return (target - q) ** 2 + (bad if next(calls) == 102 else 0)

    # Update 100 belongs to step 100 + 100 × 8. Two calls are the rehearsal's.
    with pytest.raises(dqn.RunFailed, match="loss was not finite at step 900"):
        dqn.train(overrides=FAULTY.split(), loss=loss, run_dir=RUN)
    assert (Run(RUN).summary["status"], Run(RUN).summary["checkpoint_steps"]) == ("failed", 800)
    dqn.resume(RUN, imports=["toys"], loss=loss)
    assert lasting(RUN) == whole


def test_a_full_disk_is_named_and_costs_no_checkpoint(cli, monkeypatch, whole):
    sync = os.fsync

    def fill_up(descriptor):
        if list(RUN.glob("checkpoint/state-*1200*")):
            raise OSError(28, "No space left on device")
        sync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        result = cli(f"train {FAULTY} run_dir=run")
    assert result.code == 1 and "No space left on device" in result.err
    assert "checkpoint of step 800 is kept" in result.err
    assert Run(RUN).summary["status"] == "failed" and not list(RUN.rglob("*.partial"))
    assert mend_and_resume(cli, monkeypatch) == whole


@pytest.mark.parametrize("damage", ["truncate", "flip", "delete"])
def test_any_damaged_file_gives_an_error_or_the_previous_checkpoint(cli, damage):
    overrides = f"{CARTPOLE} checkpoint.every=100 eval.episodes=0"
    cli(f"train {overrides} steps=500 run_dir=whole")
    cli(f"train {overrides} steps=400 run_dir=sound")
    codes = set()
    for name in sorted(path.name for path in Path("sound/checkpoint").iterdir()):
        shutil.rmtree(RUN, ignore_errors=True)
        path = shutil.copytree("sound", RUN) / Path("checkpoint", name)
        content = bytearray(path.read_bytes())
        content[len(content) * 7 // 8] ^= 1
        path.write_bytes(content[:-1] if damage == "truncate" else content)
        if damage == "delete":
            path.unlink()
        left = set(path.parent.iterdir())
        result = cli("resume run steps=500")
        codes.add(result.code)
        if result.code:
            assert name in result.err and Run(RUN).summary["status"] == "finished"
            assert set(path.parent.iterdir()) == left
        else:
            assert fingerprint(RUN) == fingerprint(Path("whole"))
    assert codes == {0, 2}


def test_no_flipped_byte_changes_what_a_file_gives():
    path = Path("tree.safetensors")
    files.write_tree(path, {"a": np.arange(3, dtype=np.int32), "b": [1.5, np.ones(1, np.float32)]})
    sound, expected = path.read_bytes(), repr(files.read_tree(path))
    for at in range(len(sound)):
        for bit in (1, 4, 32):
            path.write_bytes(sound[:at] + bytes([sound[at] ^ bit]) + sound[at + 1 :])
            try:
                found = repr(files.read_tree(path))
            except files.DamagedFile:
                continue
            assert found == expected


def test_a_saved_array_is_freed_without_the_garbage_collector():
    array = np.zeros(3)
    alive = weakref.ref(array)
    gc.disable()
    try:
        files.write_tree(Path("tree.safetensors"), {"a": [array]})
        del array
        assert alive() is None
    finally:
        gc.enable()


def test_a_missing_checkpoint_does_not_restart_the_run(cli):
    cli(f"train {CARTPOLE} steps=400 run_dir=run")
    before = fingerprint(RUN)
    shutil.rmtree(RUN / "checkpoint")
    for directory in ("run", "."):  # alone, and as a sweep's job
        assert "checkpoint is missing" in cli(f"resume {directory} steps=800").err
        assert (Run(RUN).summary["status"], Run(RUN).config.steps) == ("finished", 400)
    (RUN / "checkpoint").mkdir()
    assert "holds no state" in cli("resume run steps=800").err
    assert fingerprint(RUN) == before


def test_a_run_trained_by_two_versions_has_the_hash_of_neither(cli, monkeypatch):
    cli(f"train {CARTPOLE} steps=40 run_dir=run")
    first = Run(RUN).summary["source_hash"]
    monkeypatch.setattr("dqn.config.identity._package_hash", lambda: "edited")
    assert "may not be exact" in cli("resume run steps=80").err
    assert Run(RUN).summary["source_hash"] not in (first, "edited")


def test_a_save_writes_only_new_rows_and_disk_use_is_bounded(cli):
    cli(f"train {CARTPOLE} steps=2000 checkpoint.every=100 run_dir=run")
    segments = sorted(RUN.glob("checkpoint/replay-*"))
    assert [len(files.read_tree(path)["action"]) for path in segments] == [104] * 4
    assert len(list(RUN.glob("checkpoint/state-*"))) == 2


def test_saves_come_by_the_clock_too(cli):
    cli(f"train {CARTPOLE} steps=40 checkpoint.minutes=1e-9 run_dir=run")
    steps = sorted(int(path.stem[6:]) for path in RUN.glob("checkpoint/state-*"))
    assert steps == [36, 40]


@pytest.mark.parametrize("env", ["Unrepeatable", "normalised"])
def test_an_environment_that_cannot_be_replayed_starts_anew_and_says_so(cli, env):
    cli(f"train env=toys:{env} {SMALL} num_envs=1 steps=1300 run_dir=run")
    result = cli("resume run steps=1400 --import toys")
    assert result.code == 0 and "starts a new episode" in result.err
    assert not Run(RUN).summary["exact"]


def test_another_thread_count_is_said_to_be_inexact(cli):
    cli(f"train {CARTPOLE} steps=40 run_dir=run")
    assert "threads was 1 and is 2" in cli("resume run steps=44 threads=2").err


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ("agent.gamma=0.5", "would corrupt the run, which was made with agent.gamma=0.99"),
        ("agent=dqn", "would corrupt"),
        ("num_envs=2", "would corrupt"),
        ("stpes=9", "Did you mean steps?"),
        ("steps=1.5", "steps=1.5"),
        ("steps=8", "already at step 40"),
    ],
)
def test_overrides_that_would_corrupt_are_refused(cli, override, said):
    cli(f"train {CARTPOLE} steps=40 run_dir=run")
    result = cli(f"resume run {override}")
    assert result.code == 2 and said in result.err
    assert Run(RUN).summary["status"] == "finished"


def test_an_edited_config_is_refused(cli):
    cli(f"train {CARTPOLE} steps=40 run_dir=run")
    path = RUN / "config.yaml"
    path.write_text(path.read_text().replace("gamma: 0.99", "gamma: 0.5"))
    result = cli("resume run steps=80")
    assert "agent.gamma=0.5, and the checkpoint was made with 0.99" in result.err
    assert result.code == 2 and Run(RUN).summary["status"] == "finished"


def test_a_second_writer_is_refused(cli):
    cli(f"train {CARTPOLE} steps=40 run_dir=run")
    with Run(RUN).writing():
        assert "in use" in cli("resume run steps=80").err


def test_a_later_format_is_refused(cli):
    cli(f"train {CARTPOLE} steps=40 run_dir=run")
    (RUN / "summary.json").write_text(json.dumps({"format": 99, "status": "finished"}))
    assert "has format 99" in cli("resume run steps=80").err
