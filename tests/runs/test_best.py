"""The best policy, `eval.stop_at`, and evaluating in another environment."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from accidents import RUN, WALK, Walk
from runs import fingerprint

import dqn

DEEP = "agent=dqn agent.hidden=8 agent.learning_starts=20 agent.batch_size=4 agent.train_every=20 "
DEEP += "num_envs=2 capture=false device=cpu"
SCORES = {100: 10, 200: 30, 300: 30, 400: 20, 500: 10}


class Rigged(Walk):
    """An episode returns the `score` that was set when the environment was made, if any."""

    score = None

    def __init__(self):
        super().__init__()
        self.score = Rigged.score

    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, self.score / 10 if self.score else reward, *rest


def rig(event):
    """Each evaluation follows a log point, and makes its own environments."""
    Rigged.score = None if event.evaluation else SCORES[event.step]


def train(more="", run_dir=RUN, callbacks=()):
    words = f"{WALK} eval.every=100 steps=500 {more}".replace("env=accidents:Walk", "").split()
    return dqn.train(env=Rigged, overrides=words, run_dir=run_dir, callbacks=[rig, *callbacks])


def resume(directory, **keys):
    return dqn.resume(directory, env=Rigged, callbacks=[rig], **keys)


def best_file(run):
    return Path(run, "best.safetensors").read_bytes()


@pytest.mark.parametrize("agent", ["", DEEP], ids=["tabular", "deep"])
def test_the_best_policy_is_that_of_the_last_highest_evaluation(agent, capsys):
    run = train(agent)
    assert (run.score, run.summary["best_step"]) == (10, 300)
    assert "The policy of step 300 had the best evaluation" in capsys.readouterr().out
    shorter = train(f"{agent} steps=300", "shorter")
    best, then, last = (
        policy.q_values(range(5))
        for policy in (dqn.load(run, best=True), dqn.load(shorter), dqn.load(run))
    )
    assert np.array_equal(best, then) and not np.array_equal(best, last)
    assert dqn.evaluate(run, best=True, env=Rigged) == dqn.evaluate(shorter, best=True, env=Rigged)


def test_the_best_policy_is_scored_on_episodes_that_did_not_choose_it(cli):
    cli(f"train {WALK} steps=100 eval.episodes=30 run_dir=run")  # the best is also the last
    chosen_by = pd.read_csv(RUN / "evaluations.csv")["return"].tolist()
    again, fresh = (
        json.loads(cli(f"eval run --json --import accidents {option}").out)["returns"]
        for option in ("", "--best")
    )
    assert best_file(RUN) == fingerprint(RUN)["weights"]
    assert again == chosen_by != fresh


@pytest.mark.parametrize(("agent", "saved"), [("", 200), (DEEP, 300)], ids=["before", "after"])
def test_a_resume_from_before_or_after_the_best_step_ends_with_the_same_best(agent, saved):
    def fail(event):
        if event.evaluation and event.step == saved + 100:
            raise RuntimeError("an accident")

    whole = train(agent, "whole")
    with pytest.raises(dqn.RunFailed):
        train(f"{agent} checkpoint.every={saved}", callbacks=[fail])
    assert best_file(RUN) == best_file(whole)  # saved or not, it outlasts the fault
    shutil.copytree(RUN, "cut")
    assert resume(RUN).summary["best_step"] == 300
    assert best_file(RUN) == best_file(whole) and fingerprint(RUN) == fingerprint(Path(whole))
    assert resume("cut", steps=saved).summary["best_step"] == saved
    assert best_file("cut") == fingerprint(Path("cut"))["weights"]


def test_stop_at_finishes_at_the_first_evaluation_that_reaches_it(cli):
    whole, run = train(run_dir="whole"), train("eval.stop_at=30")
    assert (run.summary["steps"], run.summary["stopped_early"], run.score) == (200, True, 30)
    assert "reached eval.stop_at=30 at step 200" in cli("resume run steps=2000").out
    resume(run, overrides=["eval.stop_at=null"])
    assert fingerprint(RUN) == fingerprint(Path(whole)) and not run.summary["stopped_early"]


def test_stop_at_brings_evaluations_or_is_refused(cli):
    assert train("eval.every=0 eval.stop_at=30").summary["steps"] == 200
    refused = cli(f"train {WALK} eval.stop_at=0 eval.episodes=0 run_dir=blind")
    assert refused.code == 2 and "needs evaluations" in refused.err and not Path("blind").exists()


def test_eval_takes_other_env_kwargs(cli):
    brief = "agent=q_learning steps=20 eval.episodes=1 log.clip_frames=0"
    cli(f"train {brief} env=toys:OneState +env_kwargs.reward=2 run_dir=run")
    saved = (RUN / "config.yaml").read_text()
    assert "Score: 15 " in cli("eval run env_kwargs.reward=3 --import toys").out  # five steps
    assert dqn.evaluate(RUN, env_kwargs={"reward": -1}, imports=["toys"])[0].score == -5
    assert (RUN / "config.yaml").read_text() == saved and dqn.Run.open(RUN).score == 10
    for words, advice in [
        ("seed=1", "env_kwargs.NAME=VALUE"),
        ("env_kwargs.reward", "env_kwargs.NAME=VALUE"),
        ("env_kwargs.reward=[", "cannot be read"),
        ("env_kwargs.wind=true", "wind"),
    ]:
        refused = cli("eval run --import toys", words)
        assert refused.code == 2 and advice in refused.err


def test_env_kwargs_that_change_the_spaces_are_refused(cli):
    released = Path(__file__).parent.parent / "data/format1/sarsa_frozenlake"
    refused = cli("eval", released, "env_kwargs.map_name=8x8")
    assert refused.code == 2 and "spaces that were trained on" in refused.err
