"""Faults of users' code and of file systems, and what a run records and prints about them."""

import errno
import io
import json
import os
import pickle
import signal
import sys
from pathlib import Path

import pytest
from accidents import RUN, WALK, Walk, contents
from runs import fingerprint

import dqn
from dqn import files
from dqn.runs import lifecycle, lock
from dqn.runs.run import Run
from dqn.training.tabular import TabularTraining


def train(*more, **keys):
    return dqn.train(overrides=[*WALK.split(), *more], **{"run_dir": RUN} | keys)


@pytest.mark.parametrize(
    ("accident", "said"), [("exit", "SystemExit: 0"), ("base exception", "GeneratorExit: gone")]
)
def test_whatever_an_environment_raises_is_a_fault(cli, monkeypatch, accident, said):
    monkeypatch.setenv("ACCIDENT", accident)
    result = cli(f"train {WALK} checkpoint.every=100 run_dir=run")
    summary = Run(RUN).summary
    assert (result.code, summary["status"], summary["checkpoint_steps"]) == (1, "failed", 200)
    assert said in result.err and said in summary["error"]
    monkeypatch.delenv("ACCIDENT")
    assert cli(result.err.strip().rpartition(": dqn ")[2]).code == 0


def test_an_exit_before_training_is_a_refusal_and_after_it_costs_nothing(cli, monkeypatch):
    monkeypatch.setenv("ACCIDENT", "exit when made")
    assert (cli(f"train {WALK} run_dir=run").code, RUN.exists()) == (2, False)
    monkeypatch.setenv("ACCIDENT", "exit when closed")
    assert "could not be closed" in cli(f"train {WALK} run_dir=run").err
    assert Run(RUN).score is not None
    monkeypatch.setenv("ACCIDENT", "exit when made")
    for verb in ("eval", "play"):
        result = cli(f"{verb} run --import accidents")
        assert result.code and "SystemExit" in result.err


@pytest.mark.parametrize("reward", ["nan", "inf"])
def test_a_reward_that_is_not_finite_in_the_last_evaluation(cli, monkeypatch, reward):
    def spoil_new_environments(event):
        monkeypatch.setenv("ACCIDENT", reward)

    with pytest.raises(dqn.RunFailed, match="reward") as failure:
        train("eval.every=0", callbacks=[spoil_new_environments])
    (row,) = dqn.status(failure.value.run)
    assert (row["state"], row["score"], "reward" in row["error"]) == ("failed", None, True)
    assert len((RUN / "evaluations.csv").read_text().splitlines()) == 1
    result = cli("eval run --import accidents")
    assert (result.code, result.out, "reward" in result.err) == (1, "", True)


def test_a_summary_is_always_strict_json_and_keeps_unknown_keys():
    run = train()
    run.write_summary(run.summary | {"note": {"mine": [1, float("nan")]}})
    dqn.resume(run, steps=1100, imports=["accidents"])
    summary = json.loads((RUN / "summary.json").read_text(), parse_constant=pytest.fail)
    assert (summary["note"], summary["precision"]) == ({"mine": [1, None]}, "float64")


def test_every_error_text_passes_through_one_function(cli, monkeypatch):
    monkeypatch.setattr("dqn.config.secrets.hide", lambda text: text.replace("gone", "***"))
    monkeypatch.setenv("ACCIDENT", "base exception")
    assert "GeneratorExit: ***" in cli(f"train {WALK} run_dir=run").err
    assert not any(b"gone" in (content or b"") for content in contents(RUN).values())


def test_the_opening_says_what_the_run_got_and_a_resume_is_told_of_it(cli, monkeypatch):
    monkeypatch.setattr(TabularTraining, "unrepeatable", "a kernel is not deterministic")
    first, second, third, *_ = cli(f"train {WALK} run_dir=run").err.splitlines()
    assert first == "Training q_learning on accidents:Walk for 1,000 steps."
    assert second.startswith("Device: cpu") and "kernel is not deterministic" in third
    assert Run(RUN).summary["exact"] is False

    seen, make = {}, lifecycle.make_training
    monkeypatch.setattr(lifecycle, "make_training", lambda *a, **k: seen.update(k) or make(*a, **k))
    cli("resume run steps=1100 --import accidents")
    assert seen["earlier"]["precision"] == "float64"


def test_an_interrupt_carries_the_run_which_serves_as_a_directory():
    with pytest.raises(dqn.Interrupted) as stop:
        train(callbacks=[lambda event: signal.raise_signal(signal.SIGINT)])
    run = pickle.loads(pickle.dumps(stop.value)).run
    assert (run.summary["status"], Path(run), f"{run}") == ("interrupted", RUN, "run")
    assert dqn.resume(run, imports=["accidents"]) == run
    outcomes = dqn.evaluate(run, imports=["accidents"])
    assert sum(outcome.score for outcome in outcomes) / 2 == run.score
    assert dqn.load(run).act(0) in (0, 1) and dqn.report(run).tables["scores"]


def evaluate_line(out):
    return out.splitlines()[-1].removeprefix("Evaluate: ")


@pytest.mark.parametrize("env", ["accidents:Walk", Walk])
def test_the_printed_evaluation_works_as_pasted(cli, capsys, monkeypatch, env):
    monkeypatch.setattr(sys, "path", [".", *sys.path])
    train(env=env)
    line = evaluate_line(capsys.readouterr().out)
    assert line == "dqn eval run --import accidents" and cli(line.removeprefix("dqn ")).code == 0


def test_code_that_cannot_be_imported_gets_python_calls(capsys, caplog):
    def make():
        return Walk()

    def watch(event):
        if event.step == 100:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(dqn.Interrupted):
        train(env=make, callbacks=[watch])
    call = caplog.messages[-1].partition(": ")[2]
    assert call == "dqn.resume('run', env=make, callbacks=[watch])"
    assert eval(call).summary["status"] == "finished"
    assert len(eval(evaluate_line(capsys.readouterr().out))) == 2


def test_an_answer_that_cannot_be_written_is_an_error_but_a_display_is_not(cli, monkeypatch):
    class Full(io.StringIO):
        def write(self, text):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", Full())
        assert (cli(f"train {WALK} run_dir=run").code, cli("status run").code) == (0, 1)


@pytest.mark.parametrize("refusals", [1, 10**9])
def test_a_run_goes_on_while_windows_will_not_replace_its_open_files(monkeypatch, refusals):
    expected, replace, left = (
        fingerprint(train(run_dir="whole").directory),
        Path.replace,
        [refusals],
    )

    def replace_unless_open(path, target):
        if target.exists() and left[0]:
            left[0] -= 1
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    monkeypatch.setattr(files, "RETRY_SECONDS", (0, 0))
    assert train("checkpoint.every=300").summary["status"] == "finished"
    assert left[0] < refusals and fingerprint(RUN) == expected and not list(RUN.rglob("*.partial"))


@pytest.fixture(params=["ENOSYS", "ENOLCK"])
def no_flock(request, monkeypatch):
    def flock(*arguments):
        raise OSError(getattr(errno, request.param), "no locks here")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)


@pytest.mark.parametrize("died", ["here", "elsewhere"])
def test_without_flock_a_live_run_is_guarded_and_a_killed_one_resumes(no_flock, monkeypatch, died):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.6)
    run, lease = train(), RUN / "run.lease"
    run.write_summary(run.summary | {"status": "running"})
    with run.writing():
        left_behind = lease.read_text()
        assert run.summary["status"] == "running"
        with pytest.raises(dqn.BadInput, match="in use"):
            dqn.resume(run, imports=["accidents"])
    lease.write_text(left_behind.replace(f"pid={os.getpid()}", f"pid={2**22 + 1}"))
    if died == "elsewhere":
        lease.write_text(lease.read_text().replace("host=", "host=another-"))
        os.utime(lease, (0, 0))
    (RUN / "run.lock").touch()  # as on a file system from which the run was copied
    assert run.summary["status"] == "interrupted"
    assert dqn.resume(run, steps=1100, imports=["accidents"]).summary["steps"] == 1100
    assert not lease.exists()
