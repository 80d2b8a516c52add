"""Runs that release 0.1.0 wrote, and the Q-values that it gave for them. Never write them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from accidents import RUN
from runs import curves

import dqn

DATA = Path(__file__).parent.parent / "data/format1"
EXPECTED = json.loads((DATA / "q_values.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_released_run_loads_resumes_and_reports(name):
    run, expected = dqn.Run(shutil.copytree(DATA / name, RUN)), EXPECTED[name]
    observations = np.array(expected["observations"], dqn.load(run).observation_space.dtype)

    def assert_gives(key, tolerance):
        found = dqn.load(run).q_values(observations)
        np.testing.assert_allclose(found, expected[key], rtol=tolerance, atol=tolerance)

    assert_gives("q_values", 1e-5)
    before, episodes = run.summary, (RUN / "episodes.csv").read_text()
    assert dqn.status(run)[0]["state"] == before["status"]
    if before["status"] == "interrupted":  # it ends where that release ended when left alone
        dqn.resume(run)
        assert_gives("q_values_at_the_end", 1e-4)
    outcomes = dqn.evaluate(run, imports=["toys"])
    assert np.mean([outcome.score for outcome in outcomes]) == run.score

    steps = before["target_steps"] + 200
    after = dqn.resume(run, steps=steps, imports=["toys"]).summary
    assert (after["status"], after["steps"]) == ("finished", steps)
    assert after["updates"] > before["updates"] > 0
    assert (RUN / "episodes.csv").read_text().startswith(episodes)
    logged = [step for step, _ in curves(RUN)["train/epsilon"]]
    assert logged == sorted({*range(200, steps, 200), before["target_steps"], steps})
    assert [row["seeds"] for row in dqn.report(run).tables["scores"]] == [1]
