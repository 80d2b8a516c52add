import pickle
import re
import tracemalloc

import gymnasium
import numpy as np
import pytest

import tabular
from tabular import Samples, Settings, collect, estimate, stream
from tabular.textbook import problems

HEADER = "state,action,reward,next_state,terminated,truncated\n"
CLEAN = HEADER + "0,1,-0.5,1,0,0\n1,0,2,2,1,0\n0,1,1.5,0,0,1\n"
ROWS = [(0, 1, -0.5, 1, False, False), (1, 0, 2, 2, True, False), (0, 1, 1.5, 0, False, True)]
NAN = float("nan")


@pytest.fixture
def write(tmp_path):
    def write(text):
        path = tmp_path / "samples.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").upper(),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", " , ").replace("next_state", "Next State"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",,\n\n,,,,,,,\n"),
        "State, action and reward samples\n\n" + CLEAN + "# the end",
        CLEAN.replace(",1,0\n", ",TRUE,no\n").replace("-0.5", '"−0.5"').replace(",2,2", ",2,2.0"),
        HEADER + "0,1,-.5,1\n1,0,+2,2,1\n0,1,15e-1,0,,1",
        "note,truncated,reward,action,state,next_state,terminated\n"
        'a,0,-0.5,1,0,1,0\n"b, c",0,2,0,1,2,1\n,1,1.5,1,0,0,0\n',
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(write, text):
    assert list(Samples(write(text))) == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row"),
        (HEADER, "no samples"),
        ("state,action,reward\n0,0,1\n", "row 1: the header has no column next_state"),
        (CLEAN.replace("truncated", "reward"), "row 1: .* reward twice"),
        (CLEAN.replace("terminated", "done"), "row 1: the column 'done' is unknown"),
        (CLEAN.replace("terminated", "terminal"), "name it terminated"),
        ("Title\n" + CLEAN + "\n0,0,lots,1\n", "row 7: reward is 'lots'"),
        (CLEAN + "0,0,nan,1\n", "row 5: reward is 'nan'"),
        (CLEAN + "0,0,1\n", "row 5: the header has 6 cells, this row 3"),
        (CLEAN + "0,0,1,5,1,0,0\n", "row 5: .* this row 7"),
        (HEADER + "A\0,go,1,A\n", "row 2: state .* holds a control character"),
        (CLEAN + "0,,1,1\n", "row 5: action is missing"),
        (CLEAN + "-1,0,1,1\n", "row 5: state is '-1', not a whole number"),
        (CLEAN + "0,0,1,1.5\n", "row 5: next_state is '1.5'"),
        (CLEAN + "1O,0,1,1\n", "row 5: state is '1O', but the states before it are numbers"),
        (CLEAN + "0,0,1,1,maybe\n", "row 5: terminated is 'maybe'"),
        (CLEAN + '0,0,"1,000",1\n', "row 5: reward '1,000' may hold"),
        (CLEAN + '0,0,"1,1\n', "row 5: unexpected end"),
        (CLEAN + "9000000,9000,1,1\n", "past the limit"),
        (HEADER + "0,0,1,1000000\n1,0,1,0\n", r"2 rows, .* pass shape=\(1000001, 1\)"),
        (HEADER + "A,go,1,B\na,go,1,B\n", "row 3: state is 'a', and an earlier state is 'A'"),
        (HEADER + "A,go,1,B\nB,Go,1,A\n", "row 3: action is 'Go', and an earlier action is 'go'"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_gives_the_row_and_the_cause(write, text, message):
    with pytest.raises(ValueError, match=message):
        Samples(write(text))


@pytest.mark.parametrize("name", ["dones", "is_done", "game_over", "finished", "Fertig?"])
@pytest.mark.parametrize(("no", "yes"), [("0", "1"), ("False", "True"), ("", "x"), ("0.00", "1e0")])
def test_an_unused_yes_no_column_is_refused_unless_the_ends_are_given(write, name, no, yes):
    text = f"state,{name},action,reward,next_state\n0,{no},0,0,1\n1,{yes},0,1,0\n"
    with pytest.raises(ValueError, match=re.escape(repr(name))):
        Samples(write(text))
    with_ends = text.replace("next_state", "next_state,terminated").replace(",1,0\n", ",1,0,1\n")
    assert estimate(write(with_ends)).solve(0.99).v == pytest.approx([0.99, 1])


def test_other_unused_columns_are_ignored(write):
    text = "state,action,reward,next_state,time,note\n0,0,1,0,0\n0,0,1,0,1,\n0,0,1,0,2,\n"
    assert estimate(write(text)).solve(0.5).v == pytest.approx([2])


def test_match_case_settles_labels_that_differ_in_case_alone(write):
    path = write(HEADER + "A,go,1,,yes\na,go,3,,yes\n")
    assert estimate(Samples(path, match_case=True)).solve(1.0).v == pytest.approx([1, 3])
    assert estimate(Samples(path, match_case=False)).solve(1.0).v == pytest.approx([2])


def test_an_accent_is_the_same_however_it_is_encoded(write):
    assert Samples(write(HEADER + "caf\u00e9,go,1,cafe\u0301\n")).states == ["café"]


def test_a_shape_vouches_for_a_table_far_larger_than_its_file(write):
    samples = Samples(write(HEADER + "0,0,1,1000000\n"), shape=(1_000_001, 1))
    assert [sample.next_state for sample in samples] == [1_000_000]


def test_the_decimal_mark_settles_an_ambiguous_reward(write):
    path = write(HEADER.replace(",", ";") + "0;0;-1.000;0\n0;0;2,500;0\n")
    assert [sample.reward for sample in Samples(path, decimal=",")] == [-1000, 2.5]
    assert [sample.reward for sample in Samples(path, decimal=".")] == [-1, 2500]


def test_example_6_4_by_batch_td_and_batch_monte_carlo(write):
    path = write(HEADER + "A,go,0,B\nB,go,0,,yes\n" + "B,go,1,,yes\n" * 6 + "B,go,0,,yes\n")
    assert Samples(path).states == ["A", "B"]
    assert estimate(path).evaluate(1.0).v == pytest.approx([0.75, 0.75])
    assert stream(path, Settings("td", gamma=1.0), 3000).v == pytest.approx([0.75, 0.75], abs=2e-3)
    assert stream(path, Settings("mc_prediction", gamma=1.0)).v == pytest.approx([0, 0.75])


def test_the_estimate_counts_transitions_and_averages_rewards(write):
    model = estimate(write(HEADER + "0,0,1,0\n0,0,2,1\n0,0,6,1\n0,0,3,1,1\n1,0,5,0\n"))
    assert model.mdp.transitions.toarray().tolist() == [[0.25, 0.5], [1, 0]]
    assert model.mdp.rewards.tolist() == [[3], [5]] and model.counts.tolist() == [[4], [1]]


def test_unseen_pairs_are_reported_and_never_chosen(write):
    samples = Samples(write(HEADER + "0,0,-1,1\n1,1,-4,2\n"), shape=(4, 2))
    settings = Settings(gamma=0.5, lr=1.0, initial_value=9.0)
    for values in estimate(samples).solve(0.5), stream(samples, settings, passes=2):
        expected = np.array([[-3, NAN], [NAN, -4], [NAN, NAN], [NAN, NAN]])
        assert values.q == pytest.approx(expected, nan_ok=True)
        assert values.v == pytest.approx([-3, -4, NAN, NAN], nan_ok=True)
        assert values.unseen == [(0, 1), (1, 0), (2, 0), (2, 1), (3, 0), (3, 1)]


def test_a_return_does_not_run_across_a_gap_between_rows(write):
    path = write(HEADER + "0,0,1,1\n2,0,8,2,1\n")
    assert stream(path, Settings("mc_prediction", gamma=1.0)).v[0] == 1


def test_streaming_reaches_the_estimated_models_solution(tmp_path):
    mdp, path = problems.random_mdp(5, 2, 3, ending=0.1), tmp_path / "samples.csv"
    collect(mdp, path, 300)
    model = estimate(path)
    td, q_learning = (
        stream(path, Settings(name, gamma=0.8), 4000) for name in ("td", "q_learning")
    )
    assert td.v == pytest.approx(model.evaluate(0.8).v, abs=2e-3)
    assert q_learning.q == pytest.approx(model.solve(0.8).q, abs=2e-3)
    assert abs(q_learning.q - tabular.value_iteration(mdp, 0.8).q).max() > 0.05  # not the truth


def test_collecting_follows_the_policy_and_marks_the_ends(tmp_path):
    path = tmp_path / "samples.csv"
    collect(gymnasium.make("CliffWalking-v1"), path, 26, policy="optimal")
    assert [row.terminated for row in Samples(path)] == ([False] * 12 + [True]) * 2
    assert estimate(path).solve(1.0).v[36] == pytest.approx(-13)
    collect(gymnasium.make("Taxi-v4", max_episode_steps=2), path, 4)
    assert [row.truncated for row in Samples(path)] == [False, True] * 2


def test_streaming_in_blocks_changes_nothing_and_bounds_memory(write, monkeypatch):
    def peak(repeats):
        path = write(HEADER + "0,0,1,1\n1,0,2,0\n" * repeats)
        tracemalloc.start()
        values = stream(path, Settings("td", n_step=3))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most, values.v.tolist()

    whole = stream(write(HEADER + "0,0,1,1\n1,0,2,0\n" * 500), Settings("td", n_step=3))
    monkeypatch.setattr("tabular.samples._BLOCK", 99)
    (_, values), (small, _), (large, _) = peak(500), peak(2000), peak(20_000)
    assert values == whole.v.tolist() and large < 1.5 * small


@pytest.mark.parametrize("block", [1, 2, 7, 60])
def test_blocks_change_neither_the_samples_nor_the_estimate(tmp_path, monkeypatch, block):
    path = tmp_path / "samples.csv"
    collect(problems.random_mdp(5, 2, 3, ending=0.2), path, 60)
    whole = estimate(path)
    monkeypatch.setattr("tabular.samples._BLOCK", block)
    split = estimate(path)
    assert list(zip(split.samples, split.samples, strict=True)) == [(s, s) for s in whole.samples]
    assert split.mdp.start.tolist() == whole.mdp.start.tolist()
    assert split.solve(0.9).q.tobytes() == whole.solve(0.9).q.tobytes()


def test_samples_are_parsed_once_and_can_be_pickled(write, monkeypatch):
    monkeypatch.setattr("tabular.samples._BLOCK", 2)
    samples = Samples(write(CLEAN))
    assert list(pickle.loads(pickle.dumps(samples))) == ROWS
    samples.path.unlink()
    assert list(samples) == ROWS


def test_a_method_that_chooses_actions_cannot_be_streamed(write):
    with pytest.raises(ValueError, match="can only be streamed through"):
        stream(write(CLEAN), Settings("sarsa"))
