import json
from pathlib import Path

import dqn
from dqn.runs.run import Run


def write_run(name, **summary):
    run = Run(Path("runs", name))
    run.directory.mkdir(parents=True)
    (run.directory / "config.yaml").touch()
    run.write_summary({"steps": 250, "target_steps": 1000, "steps_per_second": 10} | summary)
    return run


def test_a_row_for_each_state(cli):
    write_run("deep/down/a", status="finished", steps=1000, eval_return=12.5, train_return=1)
    write_run("b", status="failed", error="It fell\nover.", eval_return=99)
    write_run("c", status="running")
    (write_run("d").directory / "summary.json").write_text("{")
    with write_run("e", status="running", train_return=3).writing():
        lines = [" ".join(line.split()) for line in cli("status runs").out.splitlines()]
    assert lines[1] == "b failed 250 25% 10 It fell over."
    assert lines[2] == "c interrupted 250 25% 10 Its process died."
    assert lines[3].startswith("d unreadable") and "summary.json is missing or damaged" in lines[3]
    assert lines[4] == "deep/down/a finished 1,000 100% 12.5 10"
    assert lines[5] == "e running 250 25% ~3 10 0:01:15"
    assert lines[7].startswith("5 runs: 1 failed, 1 interrupted")


def test_a_summary_of_the_wrong_types_spoils_only_its_row(cli):
    write_run("a", status="finished", steps="many")
    (row,) = json.loads(cli("status runs --json").out)
    assert (row["state"], "steps=many" in row["error"]) == ("unreadable", True)


def test_text_cannot_steer_the_terminal(cli):
    write_run("=1+1 [red]", status="failed", error="<script>\x1b[2J")
    out = cli("status runs").out
    assert "=1+1 [red]" in out and r"<script>\x1b[2J" in out


def test_a_linked_run_counts_once_and_a_loop_ends():
    run = write_run("a", status="finished")
    Path("runs/latest").symlink_to(run.directory.resolve())
    Path("runs/loop").symlink_to(".")
    assert [row["run"] for row in dqn.status("runs")] == ["a"]


def test_no_runs(cli):
    for directory, message in (("nowhere", "is not a directory"), (".", "There is no run")):
        result = cli("status", directory)
        assert (result.code, message in result.err) == (2, True)
