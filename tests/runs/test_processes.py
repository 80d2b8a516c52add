"""Real processes, whose terminals close, whose environments hang and whose parents are killed."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
from accidents import RUN, WALK, wait_until
from runs import fingerprint

from dqn import watchdog
from dqn.runs.run import Run

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs signals")
DQN = [sys.executable, "-m", "dqn"]
ENDLESS = f"train {WALK} steps=1e12 eval.every=0 checkpoint.every=1000".split()


@pytest.fixture
def spawn():
    with ExitStack() as cleanup:

        def start(*words, accident="", **options):
            variables = os.environ | {"ACCIDENT": accident}
            process = cleanup.enter_context(subprocess.Popen(words, env=variables, **options))
            cleanup.callback(process.kill)
            return process

        yield start


def assert_saved_where_it_stopped(directory):
    summary = Run(directory).recorded()
    assert (summary["status"], summary["checkpoint_steps"]) == ("interrupted", summary["steps"])


def test_python_trains_to_the_end_with_its_output_in_a_closed_pipe(spawn, cli):
    script = f"import dqn; dqn.train(overrides={WALK.split()}, run_dir='run')"
    reader, writer = os.pipe()
    os.close(reader)
    process = spawn(sys.executable, "-c", script, accident="print", stdout=writer, stderr=writer)
    os.close(writer)
    cli(f"train {WALK} run_dir=whole")
    assert process.wait(120) == 0
    assert fingerprint(RUN) == fingerprint(Path("whole"))


def test_ctrl_c_saves_after_tee_has_left(spawn):
    process = spawn(*DQN, *ENDLESS, "run_dir=run", stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    wait_until((RUN / "policy.safetensors").exists)
    process.stdout.close()
    process.send_signal(signal.SIGINT)
    assert process.wait(120) == 130
    assert_saved_where_it_stopped(RUN)


def test_a_signal_saves_while_nobody_reads_the_output(spawn):
    import select

    reader, writer = os.pipe()
    process = spawn(*DQN, *ENDLESS, "run_dir=run", accident="print", stdout=writer, stderr=writer)
    wait_until(lambda: not select.select([], [writer], [], 0)[1])
    process.terminate()
    assert process.wait(120) == 143
    assert_saved_where_it_stopped(RUN)
    os.close(reader), os.close(writer)


def test_closing_the_terminal_saves(spawn):
    import fcntl
    import termios

    def take_the_terminal():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    window, device = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    process = spawn(
        *DQN,
        *ENDLESS,
        "run_dir=run",
        start_new_session=True,
        preexec_fn=take_the_terminal,
        **streams,
    )
    os.close(device)
    wait_until((RUN / "policy.safetensors").exists)
    os.close(window)
    assert process.wait(120) == 129
    assert_saved_where_it_stopped(RUN)


@pytest.mark.parametrize(("accident", "killed"), [("hang", False), ("hang in C", True)])
def test_a_second_sigterm_ends_a_hung_run(spawn, accident, killed):
    process = spawn(*DQN, *ENDLESS, "checkpoint.every=100", "run_dir=run", accident=accident)
    wait_until(Path("hanging").exists)
    for number in (signal.SIGUSR2, signal.SIGTERM, signal.SIGUSR1):  # as from Slurm and a sweep
        process.send_signal(number)
    time.sleep(3 * watchdog.ECHO_SECONDS)
    assert process.poll() is None
    process.terminate()
    assert process.wait(120) == -9 if killed else process.wait(120) > 128
    summary = Run(RUN).summary
    assert (summary["status"], summary["checkpoint_steps"]) == ("interrupted", 200)


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def test_the_worker_of_a_killed_sweep_saves_and_leaves(spawn):
    sweep = spawn(*DQN, *ENDLESS, "-m", "name=s", "seed=0,1", stderr=subprocess.PIPE)
    wait_until(lambda: list(Path().glob("runs/s/*/policy.safetensors")))
    offspring = psutil.Process(sweep.pid).children(recursive=True)
    sweep.stderr.close()
    sweep.kill()
    try:
        wait_until(lambda: all(map(has_ended, offspring)))
    finally:
        for process in offspring:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    assert_saved_where_it_stopped(next(Path("runs/s").glob("*seed0*")))


def test_an_orphan_that_does_not_leave_is_killed(spawn):
    deaf = "import signal, time; signal.signal(signal.SIGUSR1, signal.SIG_IGN)\n"
    deaf += "print(); time.sleep(600)"
    orphan = spawn(sys.executable, "-uc", deaf, stdout=subprocess.PIPE)
    orphan.stdout.readline()
    parent = "import os; from dqn.watchdog import ending_with_this_process as guard\n"
    parent += f"with guard({orphan.pid}, 0.1): os.kill(os.getpid(), 9)"
    spawn(sys.executable, "-c", parent)
    assert orphan.wait(120) == -9


def test_signals_to_forked_children_do_not_count_and_closed_descriptors_are_filled(spawn):
    script = """
import os, signal, time
from dqn import text, watchdog

signal.signal(signal.SIGTERM, lambda *_: None)
with text.safe_output(), open("log", "w") as log, watchdog.ending_on_second_sigterm():
    print("lost")
    os.write(1, b"lost")
    if (child := os.fork()) == 0:
        pipe = signal.set_wakeup_fd(-1)
        os._exit(0 if os.path.samestat(os.fstat(pipe), os.stat(os.devnull)) else 1)
    assert os.waitpid(child, 0)[1] == 0
"""
    process = spawn("sh", "-c", '"$0" -c "$1" >&-', sys.executable, script)
    assert (process.wait(120), Path("log").read_text()) == (0, "")
