"""The built-in space, the user's own, and the rules that need no training."""

from pathlib import Path

import pytest
import yaml

from dqn.errors import BadInput
from dqn.tuning import pruning, sampling
from dqn.tuning.request import read_request
from dqn.tuning.space import Choice, Range, as_yaml
from dqn.tuning.study import Trial
from dqn.tuning.verdict import Comparison

SMALL = "agent=dqn env=CartPole-v1"


def request(words, space=None):
    if space is not None:
        Path("space.yaml").write_text(space)
    return read_request(words.split(), None if space is None else Path("space.yaml"))


@pytest.mark.parametrize(
    ("words", "searched", "left"),
    [
        (f"{SMALL} agent.lr=1e-3 agent.epsilon.end=0", "n_step double", "lr epsilon.end atoms"),
        (f"{SMALL} agent.target=monte_carlo agent.tau=0.01", "lr", "n_step double target_sync"),
        ("agent=rainbow env=Pong", "atoms noisy_sigma replay.alpha", "epsilon.steps batch_size"),
        ("agent=btr env=CartPole-v1", "iqn_samples munchausen_tau", "double epsilon.end"),
        ("agent=q_lambda env=Taxi-v4", "lam lr_power epsilon.end", "n_step lr"),
        ("agent=sarsa env=Taxi-v4 agent.lr=0.1", "n_step", "lr lr_power lam"),
    ],
)
def test_the_space_follows_the_settings_and_is_a_valid_file(words, searched, left):
    asked = request(words)
    keys = {key.removeprefix("agent.") for key in asked.space}
    assert keys >= set(searched.split()) and not keys & set(left.split())
    assert asked.allows(sampling.suggest(asked, []))
    assert request(words, as_yaml(asked.space)).space == asked.space


def test_the_first_trial_is_the_recipe_apart_from_what_is_fixed():
    params = sampling.suggest(request(f"{SMALL} agent.dueling=false"), [])
    assert params["agent.n_step"] == 3 and params["agent.layer_norm"] is True
    assert "agent.dueling" not in params


def test_a_range_is_whole_if_its_key_is():
    space = "agent: {gamma: {low: 0, high: 1}, epsilon: {steps: {low: 1e3, high: 1e4}}}\n"
    found = request(SMALL, space + "agent.hidden: [32, [64, 16]]").space
    assert not found["agent.gamma"].is_whole and found["agent.epsilon.steps"].is_whole
    assert found["agent.epsilon.steps"] == Range(1000, 10_000)
    assert found["agent.hidden"] == Choice([32, [64, 16]])


def test_each_valid_combination_is_tried_once():
    asked = request(SMALL, yaml.dump({"agent.double": [True, False], "agent.target_sync": [0, 9]}))
    trials = []
    while params := sampling.suggest(asked, trials):
        trials.append(Trial(number=len(trials), params=params, state="complete", score=0))
    assert sorted(tuple(t.params.values()) for t in trials) == [(False, 0), (False, 9), (True, 9)]


def test_the_sampler_closes_in_on_a_known_optimum():
    asked, trials = request(SMALL, "agent.gamma: {low: 0, high: 1}"), []
    for number in range(30):
        params = sampling.suggest(asked, trials)
        score = -abs(params["agent.gamma"] - 0.8)
        trials.append(Trial(number=number, params=params, state="complete", score=score))
    assert sum(trial.score > -0.15 for trial in trials[15:]) >= 10  # by chance, 4.5


@pytest.mark.parametrize(
    ("words", "space", "message"),
    [
        (SMALL, "agent.lrr: [1, 2]", "Did you mean agent.lr?"),
        (SMALL, "agent.lr.x: [1, 2]", "no key agent.lr.x"),
        (SMALL, "agent.gamma: {low: 0.5, high: 2}", "agent.gamma=2.0"),
        (SMALL, "agent.lr: {low: 0, high: 1, log: true}", "low above 0"),
        (SMALL, "agent.lr: {low: 2, high: 1}", "low below high"),
        (SMALL, "agent.lr: {low: a, high: 1}", "numbers"),
        (SMALL, "agent.lr: 0.1", "a list of choices"),
        (SMALL, "agent.loss: ['${oc.env:HOME}']", "interpolation"),
        (SMALL, "seed: [1, 2]", "cannot be searched"),
        (SMALL, "[", "cannot be read"),
        (f"{SMALL} agent.lr=1", "agent.lr: [1, 2]", "nothing to search"),
        (f"{SMALL} agent.n_step=1,3", None, "--space"),
        (f"{SMALL} eval.episodes=0", None, "needs an evaluation"),
        (f"{SMALL} launcher=slurm", None, "one machine"),
        ("agent=dqn games=atari5", None, "one env"),
        ("agent=td env=Taxi-v4", None, "control method"),
    ],
)
def test_bad_input_is_explained(words, space, message):
    with pytest.raises(BadInput) as refusal:
        request(words, space)
    assert message in str(refusal.value)


def test_a_median_needs_four_trials_and_spares_the_first_third_and_the_end(configure):
    config = configure(f"{SMALL} steps=1000 eval.every=250")
    curves = [{256: 0, 512: score, 752: score, 1008: 0} for score in (1, 2, 4)]
    assert pruning.medians([*curves, {256: 0, 512: 9}], config) == {500: 3}


def test_the_interval_is_welchs():
    # Variances 1 and 4: a standard error of √(5/3), 50/17 degrees of freedom, and so t = 3.219.
    comparison = Comparison([1, 2, 3], [11, 12, 13], [0, 2, 4])
    assert comparison.interval == pytest.approx((10 - 4.155, 10 + 4.155), abs=0.005)


@pytest.mark.parametrize(
    ("tuned", "defaults", "opening"),
    [
        ([11, 12, 13], [0, 2, 4], "Tuning helped: the winner scores 10 more"),
        ([0, 2, 4], [11, 12, 13], "Tuning did not help: the winner scores 10 less"),
        ([0, 100, 200], [0, 0, 0], "It is not shown"),
        ([500] * 5, [500] * 5, "Tuning did not help: both score 500"),
        ([1] * 2, [0] * 2, "It is not shown"),
        ([1] * 5, [0] * 5, "Tuning helped"),
    ],
)
def test_only_a_clear_gain_is_claimed(tuned, defaults, opening):
    assert Comparison(list(range(len(tuned))), tuned, defaults).sentence().startswith(opening)
