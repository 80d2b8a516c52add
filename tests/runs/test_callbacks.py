import random
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from accidents import RUN, WALK
from runs import curves, fingerprint
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dqn
from dqn.runs.run import Run

OWN = {"imports": ["accidents"]}


def train(*callbacks, more="", run_dir=RUN):
    return dqn.train(overrides=f"{WALK} {more}".split(), callbacks=callbacks, run_dir=run_dir)


def stop_at_300(event):
    if event.step == 300:
        event.stop()


def test_events_come_at_each_log_point_and_evaluation():
    events = []

    def watch(event):
        events.append(event)
        event.log("mine/q", event.policy.q_values([0]).max())
        event.log("mine/steps", torch.tensor(event.training.steps))

    run = train(watch, more="steps=400")
    kinds = [(event.step, event.evaluation is not None) for event in events]
    assert kinds == [(100, 0), (200, 0), (200, 1), (300, 0), (400, 0), (400, 1)]
    assert events[-1].metrics["eval/return"] == run.score
    assert np.mean([outcome.score for outcome in events[-1].evaluation]) == run.score
    logged = curves(RUN)
    assert logged["train/epsilon"][0][1] == pytest.approx(events[0].metrics["train/epsilon"])
    assert logged["mine/steps"] == [(step, step) for step, _ in kinds]


def test_a_callback_that_draws_random_numbers_changes_nothing():
    def draw(event):
        random.random(), np.random.rand(), torch.rand(1)  # noqa: NPY002

    settings = "env=toys:Careless agent=rainbow agent.hidden=8 agent.learning_starts=20 num_envs=2 "
    settings += "steps=60 log.every=10 eval.episodes=0 device=cpu"
    plain, drawn = (dqn.train(overrides=settings.split(), callbacks=c) for c in ([], [draw]))
    assert drawn.summary["updates"] and fingerprint(Path(plain)) == fingerprint(Path(drawn))


def test_a_stop_finishes_the_run_and_only_steps_continue_it(cli):
    short, whole = train(more="steps=300", run_dir="short"), train(run_dir="whole")
    summary = train(stop_at_300).summary
    assert (summary["status"], summary["steps"], summary["stopped_early"]) == (
        "finished",
        300,
        True,
    )
    assert (Run(RUN).score, fingerprint(RUN)) == (short.score, fingerprint(Path(short)))
    assert "has finished" in cli("resume run --import accidents").out
    summary = dqn.resume(RUN, steps=1000, **OWN).summary
    assert (summary["steps"], summary["stopped_early"]) == (1000, False)
    assert fingerprint(RUN) == fingerprint(Path(whole))


@pytest.mark.parametrize("is_evaluation", [False, True])
def test_a_kill_after_the_request_to_stop_changes_nothing(is_evaluation):
    """Before the save that follows the request, and after it. The resume has no callback."""

    def stop_and_copy(event):
        if event.step == 300 and (event.evaluation is not None) == is_evaluation:
            event.stop()
            shutil.copytree(RUN, "killed")

    run = train(stop_at_300, stop_and_copy, more="checkpoint.every=200")
    killed = dqn.resume("killed", **OWN)
    assert (killed.score, killed.summary["stopped_early"]) == (run.score, True)
    assert fingerprint(Path("killed")) == fingerprint(RUN)
    assert Path("killed/evaluations.csv").read_text() == (RUN / "evaluations.csv").read_text()


class Patience:
    def __init__(self):
        self.seen = []

    def __call__(self, event):
        self.seen.append(event.step)
        if len(self.seen) == 9:
            event.stop()


@pytest.mark.parametrize("give", [lambda thing: thing, lambda thing: thing.__call__])
def test_an_object_keeps_its_state_across_a_resume(give):
    def interrupt(event):
        if event.step == 300:
            signal.raise_signal(signal.SIGINT)

    whole, resumed = Patience(), Patience()
    train(give(whole), run_dir="whole")
    with pytest.raises(dqn.Interrupted):
        train(interrupt, give(Patience()))
    assert dqn.resume(RUN, callbacks=[give(resumed)], **OWN).summary["steps"] == 600
    assert resumed.seen == whole.seen


def test_a_resume_without_the_object_does_not_lose_its_state():
    train(Patience(), more="steps=100")
    dqn.resume(RUN, steps=200, **OWN)
    dqn.resume(RUN, steps=300, callbacks=[patience := Patience()], **OWN)
    assert patience.seen == [100, 100, 300, 300]


@pytest.mark.parametrize(
    ("callback", "said"),
    [
        (lambda event: 1 / 0, "ZeroDivisionError"),
        (lambda event: event.log("a", "1"), "takes one number, and its value is a str"),
        (lambda event: event.log("a", np.ones(3)), r"has the shape \(3,\)"),
        (lambda event: event.log(1.0, "a"), "tag should be text"),
        (lambda event: event.log_gif("a", b"not a film"), "bytes of a GIF"),
    ],
)
def test_a_fault_in_a_callback_fails_the_run(callback, said):
    with pytest.raises(dqn.RunFailed, match=said) as failure:
        train(callback)
    assert failure.value.run.summary["status"] == "failed"


@pytest.mark.parametrize(("callback", "said"), [("mine:f", "functions"), (Patience, "instance")])
def test_what_is_no_callback_is_refused(callback, said):
    with pytest.raises(dqn.BadInput, match=said):
        train(callback)
    assert not RUN.exists()


def test_the_clip_is_a_callback_of_new_and_resumed_runs():
    dqn.train("td", "FrozenLake-v1", steps=10, run_dir=RUN, log={"clip_frames": 2})
    dqn.resume(RUN, steps=20)
    clips = EventAccumulator(str(RUN)).Reload().Images("eval/clip")
    assert [(clip.step, clip.encoded_image_string[:3]) for clip in clips] == [
        (10, b"GIF"),
        (20, b"GIF"),
    ]
    assert clips[0].width > clips[0].height >= 210
