"""Runs, reports and films as a notebook shows them, and the notebook page's own code."""

import base64
import csv
import re
from pathlib import Path

import nbclient
import nbformat
import pytest

import dqn
from dqn.notebook import markup
from dqn.video.play import Video

DOCS = Path(__file__).parents[2] / "docs/notebooks.md"
BLOCKS = re.findall(r"```python\n(.*?)```", DOCS.read_text(encoding="utf-8"), re.S)


def log_step(event):
    event.log("mine/$step$", event.step)


@pytest.fixture
def run():
    keys = {"eval": {"every": 1000, "episodes": 3}, "log": {"every": 500, "clip_frames": 0}}
    return dqn.train(
        "q_learning", "FrozenLake-v1", steps=2000, overrides=keys, callbacks=[log_step]
    )


def test_the_tables_hold_the_logs_across_a_resume(run):
    dqn.resume(run, overrides={"steps": 3000, "eval.episodes": 2}, callbacks=[log_step])
    with (run.directory / "episodes.csv").open() as file:
        rows = [{key: float(cell) for key, cell in row.items()} for row in csv.DictReader(file)]
    assert run.episodes.to_dict("records") == [pytest.approx(row) for row in rows]
    assert run.evaluations["step"].tolist() == [1000] * 3 + [2000] * 3 + [3000] * 2
    assert run.metrics["mine/$step$"].to_dict() == {step: step for step in range(500, 3001, 500)}


def test_a_plot_draws_the_evaluations_or_the_tags(run):
    (run.directory / "evaluations.csv").write_text(
        "step,return,length,capped,predicted_q,discounted_return\n"
        "10,1,1,0,0,0\n10,4,1,0,0,0\n20,7,1,0,0,0"
    )
    assert run.plot().axes[0].lines[-1].get_xydata().tolist() == [[10, 2.5], [20, 7]]
    assert list(run.plot("mine/$step$").axes[0].lines[0].get_ydata()) == [500, 1000, 1500, 2000]
    with pytest.raises(dqn.BadInput, match="Did you mean eval/return"):
        run.plot("eval/retrun")


def test_a_line_that_is_being_written_is_not_a_row(run):
    run.write_summary(run.recorded() | {"status": "running"})
    (run.directory / "episodes.csv").write_text("step,return,length,seconds\n5,1,5,0.1\n9,12")
    (run.directory / "evaluations.csv").unlink()
    assert run.episodes.to_numpy().tolist() == [[5, 1, 5, 0.1]]
    assert run.evaluations.shape == (0, 6)


def test_a_damaged_run_shows_its_fault_and_users_text_stays_text(run):
    run.write_summary(run.recorded() | {"status": "failed", "error": "<script>"})
    (run.directory / "episodes.csv").write_text("step;return\n1;2,5\n")
    with pytest.raises(dqn.BadInput, match="should be UTF-8 CSV"):
        run.plot()
    shown = run._repr_html_()
    assert "failed: &lt;script&gt;" in shown and "should be UTF-8 CSV" in shown


@pytest.mark.parametrize(("name", "start"), [("a&b.gif", "image/gif"), ("a&b.mp4", "video/mp4")])
def test_a_film_is_embedded_unless_it_is_large_or_gone(name, start, monkeypatch):
    video = Video(Path(name))
    assert "no longer there" in video._repr_html_()
    video.path.write_bytes(b"film")
    assert f"data:{start};base64,ZmlsbQ==" in video._repr_html_()
    assert "a&amp;b" in video._repr_html_()
    monkeypatch.setattr(markup, "MOST_FILM_BYTES", 3)
    assert "too large" in video._repr_html_() and "data:" not in video._repr_html_()


def test_the_page_runs_in_a_kernel_and_shows_progress_and_pictures():
    sources = [block for block in BLOCKS if not re.search("import (mlflow|wandb)", block)]
    at_once = "import dqn.runs.session; dqn.runs.session.DISPLAY_SECONDS = 0"
    cells = [nbformat.v4.new_code_cell(source) for source in (at_once, *sources)]
    notebook, updates = nbformat.v4.new_notebook(cells=cells), []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *rest):
            if message["msg_type"] == "update_display_data":
                updates.append(message["content"]["data"].get("text/html", ""))
            return super().process_message(message, *rest)

    Client(notebook, timeout=300).execute()
    steps = [int(step) for step in re.findall(r'value="(\d+)" max="200000"', " ".join(updates))]
    assert steps == sorted(steps) and steps[0] < steps[-1] == 200_000
    assert updates[-1] == ""  # the bar is gone
    outputs = [output for cell in notebook.cells for output in cell.outputs]
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    run, _, plot, report, film = (o.data for o in outputs if o.output_type == "execute_result")
    assert "200,000 of 200,000" in run["text/html"] and "data:image/png" in run["text/html"]
    assert base64.b64decode(plot["image/png"]).startswith(b"\x89PNG")
    assert "Taxi-v4" in report["text/html"] and "data:image/png" in report["text/html"]
    assert base64.b64encode(Path("taxi.gif").read_bytes()).decode() in film["text/html"]


def test_the_mlflow_recipe_fills_a_local_store(monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")  # mlflow-skinny has no database
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "")  # the recipe sets it, and this puts it back
    (block,) = (block for block in BLOCKS if "import mlflow" in block)
    exec(block, names := {})
    client, tracked = names["mlflow"].MlflowClient(), names["mlflow"].last_active_run()
    assert tracked.data.params["env"] == "FrozenLake-v1"
    assert tracked.data.metrics["eval/return"] == names["run"].score
    curve = client.get_metric_history(tracked.info.run_id, "train/episode_return")
    assert [point.step for point in curve] == list(range(20_000, 100_001, 20_000))
    assert [file.path for file in client.list_artifacts(tracked.info.run_id)] == ["config.yaml"]
