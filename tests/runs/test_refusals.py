"""A refused command changes nothing, and a log that was saved again loses no row."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from accidents import RUN, WALK, contents
from runs import fingerprint

import dqn
from dqn.cli import worker
from dqn.runs.run import Run
from dqn.sweeps import pool
from dqn.sweeps.shares import Share
from dqn.sweeps.worker import REFUSED, enqueue, mark

EXTEND = "resume run steps=1200 --import accidents"


@pytest.fixture(autouse=True)
def run(cli):
    assert cli(f"train {WALK} run_dir=run").code == 0
    return Run(RUN)


def edit(name, change):
    path = RUN / name
    changed = change(path.read_text())
    path.write_bytes(changed if isinstance(changed, bytes) else changed.encode())


def lose(*patterns):
    for path in [path for pattern in patterns for path in RUN.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def cells(change):
    return lambda text: "".join(",".join(change(r.split(","))) + "\n" for r in text.splitlines())


DAMAGE = {
    "holds no state": lambda: lose("checkpoint/*"),
    "is damaged": lambda: [path.write_text("x") for path in RUN.glob("checkpoint/*")],
    "checkpoint is missing": lambda: lose("checkpoint", "summary.json"),
    "is missing. Nothing": lambda: (
        lose("checkpoint", "policy*"),
        edit("summary.json", lambda _: ""),
    ),
    "checkpoint_steps=many": lambda: edit(
        "summary.json", lambda text: json.dumps(json.loads(text) | {"checkpoint_steps": "many"})
    ),
    "Put that value back": lambda: edit("config.yaml", lambda t: t.replace("seed: 0", "seed: 1")),
    "should name the columns": lambda: edit("episodes.csv", lambda text: text.replace(",", ";")),
    "not UTF-8": lambda: edit("evaluations.csv", lambda text: text.encode("utf-16")),
    "column that the run": lambda: edit("episodes.csv", cells(lambda row: [*row, "notes"])),
    "line 2 should be": lambda: edit("episodes.csv", lambda t: t.replace("\n10,", "\n1.0E+01,")),
}


@pytest.mark.parametrize("said", DAMAGE)
def test_a_run_that_cannot_be_resumed_is_left_as_it_was(cli, run, said):
    DAMAGE[said]()
    before = contents(RUN)
    result = cli(EXTEND)
    assert (result.code, said in result.err) == (2, True), result.err
    with pytest.raises(dqn.BadInput, match=said):
        run.require_checkpoint()
    mark(run, "failed", "refused")
    assert contents(RUN) == before


@pytest.mark.parametrize("said", ["holds no state", "checkpoint is missing", "not UTF-8"])
def test_a_worker_that_refuses_undoes_the_queuing(run, said):
    DAMAGE[said]()
    before = contents(RUN)
    enqueue(run, replace(run.config, steps=1200))
    assert run.summary["status"] == "pending"
    assert worker.main("run", "accidents") == REFUSED
    assert contents(RUN) == before


def test_a_sweep_says_which_jobs_were_refused_and_leaves_them_no_log(run, monkeypatch):
    before = contents(RUN)
    enqueue(run, replace(run.config, steps=1200))
    monkeypatch.setenv("ACCIDENT", "exit when made")
    with pytest.raises(dqn.BadInput, match=r"left unchanged: 1 job.\nrun: .*SystemExit"):
        pool.run_jobs([RUN], [Share(1)], ["accidents"])
    assert contents(RUN) == before


def test_a_queued_run_is_extended_and_keeps_no_trace_of_the_queue(run):
    enqueue(run, replace(run.config, steps=1200))
    assert worker.main("run", "accidents") == 0
    assert (run.summary["steps"], "before_queue" in run.summary) == (1200, False)


def test_training_over_a_run_suggests_a_resume_that_works(cli):
    before = contents(RUN)
    result = cli(f"train {WALK} run_dir=run")
    assert result.code == 2 and result.err.strip().endswith("dqn resume run --import accidents")
    assert contents(RUN) == before


def test_without_its_summary_a_run_resumes_from_its_checkpoint(cli, run):
    lose("summary.json")
    assert cli("resume run steps=500 --import accidents").code == 2
    assert (cli(EXTEND).code, run.summary["steps"]) == (0, 1200)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.strip(),
        lambda text: text.upper() + "\n,,,\n",
        lambda text: text + "10",  # the start of a later row
        lambda text: text + "1010,\0\0\0\0\n",
        cells(lambda row: row[::-1]),
        cells(lambda row: [f' "{cell}"' for cell in row]),
    ],
)
def test_a_log_that_was_saved_again_keeps_every_row(cli, change):
    cli(f"train {WALK} steps=1200 run_dir=whole")
    edit("episodes.csv", change), edit("evaluations.csv", change)
    assert cli(EXTEND).code == 0
    assert fingerprint(RUN) == fingerprint(Path("whole"))
    assert (RUN / "evaluations.csv").read_text() == Path("whole/evaluations.csv").read_text()
