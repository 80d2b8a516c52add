"""Reports on runs that are written here by hand, so that every number is known."""

import csv
import functools
import itertools
import json
import os
from html.parser import HTMLParser
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import yaml
from scipy import stats

import dqn
import tabular
from dqn.reports import differences, figures
from dqn.reports.logs import read_log

EPISODES = "step,return,length,seconds\n10,1,10,1\n40,3,30,2\n990,8.5,950,30\n"


def write_run(name, score, seed=0, env="CartPole-v1", agent=None, summary=None, **keys):
    directory = Path("runs", name)
    directory.mkdir(parents=True)
    config = {"env": env, "seed": seed, "steps": 1000, "agent": {"name": "dqn"} | (agent or {})}
    config |= keys
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    steps = {"steps": config["steps"], "target_steps": config["steps"]}
    facts = {"format": 1, "status": "finished", "eval_return": score, "source_hash": "a", **steps}
    facts["protocol"] = config.get("atari", {}).get("protocol")
    (directory / "summary.json").write_text(json.dumps(facts | (summary or {})))
    (directory / "episodes.csv").write_text(EPISODES)
    (directory / "evaluations.csv").write_text("step,return\n500,1\n500,2\n1000,7\n")
    return directory


def cells(table, *columns, **options):
    rows = dqn.report("runs", **options).tables[table]
    return [tuple(row[column] for column in columns) for row in rows]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data + "\n"


def test_groups_follow_the_settings_but_not_the_seed_or_the_machine():
    for n in (10, 3):
        for seed, device in enumerate(("cpu", "cuda", "auto")):
            write_run(f"{n}-{seed}", n + seed, seed, agent={"n_step": n}, device=device)
    assert cells("scores", "group", "seeds", "score") == [("n_step=3", 3, 4), ("n_step=10", 3, 11)]
    assert cells("improvement", "group", "probability") == [("n_step=10", 1)]


def test_by_pools_other_settings_and_says_so():
    for lr, score in ((1, 10), (2, 20)):
        write_run(f"lr{lr}", score, agent={"lr": lr})
    write_run("other", 45, seed=1, agent={"lr": 1})
    assert cells("scores", "group", "seeds", "score", by="agent") == [("dqn", 2, 30)]
    assert "differ in agent.lr" in " ".join(dqn.report("runs", by="agent").notes)
    with pytest.raises(dqn.BadInput, match=r"Did you mean agent\.lr"):
        dqn.report("runs", by="lr")


@pytest.mark.parametrize(
    "other",
    [
        {"atari": {"protocol": "classic"}},
        {"steps": 2000},
        {"env_kwargs": {"full_action_space": True}},
        {"eval": {"epsilon": 0.05}},
        {"summary": {"source_hash": "b"}},
    ],
)
@pytest.mark.parametrize("by", [(), ["agent"]])
def test_what_is_never_pooled(other, by):
    usual = {"env": "Pong", "atari": {"protocol": "sticky"}, "eval": {"epsilon": 0.001}}
    write_run("a", 1, **usual)
    write_run("b", 2, seed=1, **usual | other)
    assert sorted(cells("scores", "score", "seeds", by=by)) == [(1, 1), (2, 1)]


def test_sources_are_pooled_on_request():
    write_run("a", 1)
    write_run("b", 2, seed=1, summary={"source_hash": "b"})
    assert "2 versions of the source" in " ".join(dqn.report("runs").notes)
    assert cells("scores", "score", "seeds", pool_sources=True) == [(1.5, 2)]


def test_an_environments_arguments_make_another_task():
    for slippery in (True, False):
        write_run(str(slippery), 1, env="FrozenLake-v1", env_kwargs={"is_slippery": slippery})
    assert cells("scores", "env")[0] == ("FrozenLake-v1 (is_slippery=false)",)
    assert cells("scores", "env", by="env_kwargs.is_slippery") == [("FrozenLake-v1",)] * 2


def test_repeated_failed_and_unfinished_runs_are_listed_and_not_counted():
    write_run("a", 1)
    write_run("b", 1)
    write_run("c", 100, seed=1, summary={"status": "failed", "error": "It fell over."})
    write_run("d", 100, seed=2, summary={"status": "interrupted"})
    (write_run("e", 100, seed=3) / "config.yaml").write_text("a: !!python/name:os.system")
    assert cells("scores", "score", "seeds", "low") == [(1, 1, None)]
    whys = [why for (why,) in cells("runs", "left_out")]
    assert whys[0] is None
    for why, part in zip(whys[1:], ("repeats a", "fell", "not finished", "be read"), strict=True):
        assert part in why
    assert "Too few seeds" in " ".join(dqn.report("runs").notes)


def test_runs_of_one_seed_whose_results_differ_are_averaged_and_count_once():
    for name, score, seed in (("a", 1, 0), ("b", 5, 0), ("copy of b", 5, 0), ("c", 9, 1)):
        write_run(name, score, seed)
    assert cells("scores", "score", "seeds") == [(6, 2)]  # the mean of 3 and 9
    assert [run for run, why in cells("runs", "run", "left_out") if why] == ["copy of b"]
    assert "count as one seed: a and b." in " ".join(dqn.report("runs").notes)


@pytest.mark.parametrize(
    ("score", "episodes", "repeats"),
    [
        (500, EPISODES.replace(",30\n", ",77\n"), True),  # only slower
        (None, EPISODES, True),
        (500, EPISODES.replace("8.5", "9"), False),
        (500, "damaged", False),
    ],
)
def test_an_equal_score_alone_does_not_make_a_repeat(score, episodes, repeats):
    write_run("a", 500)
    (write_run("b", score) / "episodes.csv").write_text(episodes)
    assert ("repeats a" in str(cells("runs", "left_out"))) == repeats


@pytest.mark.parametrize("options", [{}, {"pool_sources": True}, {"by": "agent"}])
def test_environments_of_one_name_are_told_apart_by_their_hash(options):
    for score, (env, digest) in enumerate([("A", "x"), ("A", "y"), ("A", None), ("B", "z")]):
        write_run(str(score), score, env=f"mine:{env}", summary={"env_hash": digest})
    assert dict(cells("scores", "env", "score", **options)) == {
        "mine:A (env_hash=x)": 0,
        "mine:A (env_hash=y)": 1,
        "mine:A (env_hash=unknown)": 2,
        "mine:B": 3,
    }
    assert "behind mine:A differ" in dqn.report("runs", **options).notes[0]
    assert ("env_hash=y", "mine:A", 1) in cells("scores", "group", "env", "score", by="env_hash")


def test_a_run_that_stopped_early_has_a_score_and_keeps_its_last_value():
    write_run("whole", 7)
    early = write_run("early", 20, seed=1, summary={"steps": 100})
    (early / "episodes.csv").write_text("step,return,length,seconds\n10,0,10,1\n20,4,10,1.2\n")
    (early / "evaluations.csv").write_text("step,return\n100,20\n")
    assert cells("scores", "score", "seeds") == [(13.5, 2)]
    last = {kind: point for kind, *point in cells("curves", "curve", "x", "mean")}
    assert last == {"steps": [975, 6.25], "seconds": [30, 6.25], "evaluation": [1000, 13.5]}
    assert "stopped before the budget: early (step 100)" in " ".join(dqn.report("runs").notes)


def test_seeds_with_one_score_give_no_interval_and_a_note(cli):
    for seed in range(3):
        (write_run(str(seed), 0.1, seed) / "evaluations.csv").write_text(
            f"step,return\n500,{seed}\n1000,0.1\n"
        )
    assert set(cells("scores", "low", "high") + cells("aggregates", "low", "high")) == {(None,) * 2}
    assert [low is None for (low,) in cells("curves", "low")[-2:]] == [False, True]
    assert "same score to estimate an interval: dqn on CartPole-v1" in cli("report runs").out


def test_a_row_that_is_the_mean_of_100_episodes_weighs_100():
    steps = 1_000_000
    dqn.train("q_learning", "Taxi-v4", steps=steps, overrides=["run_dir=runs/a", "eval.episodes=0"])
    summary = json.loads(Path("runs/a/summary.json").read_text())
    longer = dict.fromkeys(["steps", "target_steps"], 50 * steps)  # one window holds every row
    Path("runs/a/summary.json").write_text(json.dumps(summary | longer))
    every = tabular.Learner(gymnasium.make("Taxi-v4"), tabular.Settings()).run(steps).returns
    assert cells("curves", "mean")[0] == (pytest.approx(every[: len(every) // 100 * 100].mean()),)


def test_100_environments_are_not_mistaken_for_rows_of_100_episodes():
    rows = [f"{step},{env},5,1\n" for step in (500, 1000) for env in range(100)]
    (write_run("a", 1) / "episodes.csv").write_text("step,return,length,seconds\n" + "".join(rows))
    assert cells("curves", "mean")[:2] == [(np.arange(100).mean(),)] * 2


def test_human_normalised_scores_and_the_published_curve():
    for protocol in ("sticky", "classic"):
        for env, score in (("Pong", 14.6), ("Breakout", 16.1), ("Tetris", 5)):
            write_run(protocol + env, score, env=env, atari={"protocol": protocol}, steps=500_000)
    assert cells("scores", "human_normalised")[:3] == [(pytest.approx(0.5),), (1,), (None,)]
    assert cells("aggregates", "envs", "value")[0] == (2, pytest.approx(0.75))
    classic, sticky = dqn.report("runs").sections
    assert not classic.reference
    pong = sticky.reference["Pong"]
    assert (pong.x.tolist(), pong.y.value.tolist()) == ([125_000, 375_000], [-20.19, -18.55])


def test_aggregates_are_over_the_environments_that_every_group_has():
    write_run("a", 1, env="A-v0")
    write_run("b", 9, env="B-v0")
    write_run("c", 3, env="A-v0", agent={"name": "double"})
    for name in "ac":  # A's scale runs from 0 to this return
        Path("runs", name, "episodes.csv").write_text("step,return,length,seconds\n9,4,9,1\n")
    assert cells("aggregates", "group", "envs", "value")[:2] == [
        ("double", 1, 0.75),
        ("dqn", 1, 0.25),
    ]
    assert "B-v0" in dqn.report("runs").notes[-1]


def test_curves_worked_by_hand():
    write_run("a", 1)
    assert cells("curves", "curve", "x", "mean") == [
        *(("steps", 25, 2), ("steps", 975, 8.5)),
        *(("seconds", 1.5, 2), ("seconds", 30, 8.5)),
        *(("evaluation", 500, 1.5), ("evaluation", 1000, 7)),
    ]


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no such names")
def test_names_stay_text_in_a_page_that_stands_alone(cli):
    for name in ("<script>", "=1+1", r"$\x$" + "\x1b[2J"):
        write_run(name, -1, agent={"name": name})
    result = cli("report runs --out out")
    assert result.code == 0
    assert all(text in result.out for text in ("<script>", "=1+1", r"\x1b[2J"))
    page = Page("out/index.html")
    assert "script" not in page.tags
    inline = dqn.report("runs")._repr_html_()
    assert "&lt;script&gt;" in inline and "<script" not in inline and "<style" not in inline
    assert "<script>" in page.text
    assert page.addresses
    assert all(address.startswith("data:image/png") for address in page.addresses)
    assert len(list(Path("out/figures").glob("*.pdf"))) == len(page.addresses)
    with Path("out/runs.csv").open(encoding="utf-8") as file:
        row = list(csv.DictReader(file))[-1]
    assert (row["run"], row["group"], row["score"]) == ("'=1+1", "'=1+1", "-1.0")


def test_a_report_of_failures_alone_lists_them(cli):
    write_run("a", None, summary={"status": "failed", "error": "It fell over."})
    assert cli("report runs").code == 0
    assert "It fell over." in Page("runs/report/index.html").text


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeffstep,return\r\n1000,-2.5\r\n2000,3",
        '"Step","Return"\n"1000","-2.5"\n,\n"2.0E+03","3"\n\n',
        "note,return,step\ngood,-2.5,1000\n,3,2000\n",
    ],
)
def test_a_log_that_a_spreadsheet_saved_gives_the_same_numbers(saved):
    Path("log.csv").write_bytes(saved.encode())
    assert read_log(Path("log.csv"), ("step", "return")).tolist() == [[1000, 2000], [-2.5, 3]]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"step;return\n1000;-2,5\n", "begins with 'step;return'"),
        (b"step,return\n1,000,3\n", "line 2"),
        (b'step,return\n1,2\n1000,"-2,5"\n', "line 3"),
        (b"step,return\n1.024,3\n", "whole one for the step"),
        (b"step,return\n1,nan\n", "line 2"),
        ("step,return\n1,2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_or_a_note_with_the_cause(saved, cause):
    (write_run("a", 1) / "evaluations.csv").write_bytes(saved)
    report = dqn.report("runs")
    assert any("a is missing from the curves" in note and cause in note for note in report.notes)
    assert {row["curve"] for row in report.tables["curves"]} == {"steps", "seconds"}


def test_partials_closures_and_edited_code_are_kept_apart_and_seeds_are_not():
    def scaled(factor):
        return lambda q, target: factor * (q - target) ** 2

    keys = {"steps": 16, "name": "all", "eval": {"episodes": 1}, "log": {"clip_frames": 0}}
    for slippery, factor, seed in itertools.product((True, False), (1.0, 2.0), (0, 1)):
        env = functools.partial(gymnasium.make, "FrozenLake-v1", is_slippery=slippery)
        dqn.train(env=env, loss=scaled(factor), seed=seed, quiet=True, **keys)
    rows = cells("scores", "group", "env", "seeds")
    assert [len(set(column)) for column in zip(*rows, strict=True)] == [2, 2, 1]
    assert len(rows) == 4 and rows[0][2] == 2


def write_study(env, untrained=0, **groups):
    for name, scores in groups.items():
        for seed, score in enumerate(scores):
            run = write_run(f"{env}-{name}-{seed}", score, seed, env, {"name": name})
            (run / "episodes.csv").write_text(f"step,return,length,seconds\n10,{untrained},10,1\n")
            (run / "evaluations.csv").write_text(f"step,return\n500,{untrained}\n1000,{score}\n")


def test_the_report_leads_with_raw_scores_and_a_small_gap_stays_small(cli):
    write_study("Acrobot-v1", -500, a=[-75, -80, -85], b=[-77, -87, -97])
    write_study("CartPole-v1", 20, a=[270, 282, 294], b=[500, 500, 500])
    out, page = cli("report runs").out, Page("runs/report/index.html").text
    for text in (out, page):
        for lead in (
            "3 seeds: 270; 282; 294",
            "On Acrobot-v1, the data do not show which is better: a leads by 7, but",
            "On CartPole-v1, b scores higher than a, by 218 ",
        ):
            assert text.index(lead) < text.index("normalised")
    rows = cells("aggregates", "statistic", "group", "value")
    mean = {group: value for statistic, group, value in rows if statistic == "mean"}
    assert mean["b"] - mean["a"] == pytest.approx((218 / 500 - 7 / 500) / 2)


def test_a_small_gap_stays_small_where_nothing_was_learned():
    write_study("A-v0", -200, a=[-200], b=[-193])
    write_study("B-v0", a=[0], b=[0])
    assert cells("aggregates", "value")[-2:] == [(0,), (pytest.approx(7 / 200 / 2),)]


def test_differences_are_welchs_with_bonferronis_correction():
    scores = {"a": [30, 33, 31, 38], "b": [26, 27, 29], "c": [1, 2, 4]}
    write_study("A-v0", **scores)
    write_study("B-v0", a=[1, 2, 3], b=[4, 5, 9], c=[7])  # c has too few seeds to be a test
    rows = cells("differences", "group", "over", "low", "high", "supported")[:3]
    for x, y, low, high, supported in rows:
        test = stats.ttest_ind(scores[x], scores[y], equal_var=False)
        assert (low, high) == pytest.approx(test.confidence_interval(1 - 0.05 / 4))
        assert supported == (test.pvalue < 0.05 / 4)
    assert (
        "support a over c (by 30.67), b over c (by 25). They do not separate a, which has the "
        "highest mean, from b."
    ) in repr(dqn.report("runs"))


@pytest.mark.parametrize(
    ("a", "b", "said"),
    [
        ([100, 101], [1, 2], "needs 3 seeds in each group"),
        ([500] * 3, [500] * 4, "the same mean score"),
        ([9] * 3, [5] * 3, "too few to rule out chance"),  # 2 of 20 ways to deal them out
        ([9] * 4, [5] * 4, "a scores higher than b, by 4 (with every seed)"),  # 2 of 70
    ],
)
def test_sentences_where_there_is_no_t_test(a, b, said):
    write_study("A-v0", a=a, b=b)
    assert said in repr(dqn.report("runs"))


def test_many_environments_share_a_sentence():
    for index in range(7):
        write_study(f"E{index}", a=[1, 2, 3], b=np.add([1, 2, 3], 50 * (index < 2)).tolist())
    text = repr(dqn.report("runs"))
    assert "b scores higher than a on 2 of 7 environments: E0, E1." in text
    assert "On 5 of 7 environments, the data show no clear winner." in text
    assert f"b beats a run of a with probability {(2 + 5 * 0.5) / 7:.2f}" in text


def test_equal_methods_are_seldom_told_apart():
    def claims(study):
        scores = {
            str(task): dict(zip("abc", groups, strict=True)) for task, groups in enumerate(study)
        }
        return any(p.supported for pairs in differences.compare(scores).values() for p in pairs)

    studies = np.random.default_rng(0).normal(size=(500, 2, 3, 3))
    assert 0 < np.mean([claims(study) for study in studies]) < 0.05


@pytest.mark.parametrize("scores", [[500, 100, 480], [500] * 5 + [100]])
def test_few_seeds_are_drawn_and_no_band_covers_impossible_returns(scores):
    write_study("CartPole-v1", 20, a=scores)
    assert cells("curves", "high")[-1][0] > 500
    (axes,) = dict(figures._figures(dqn.report("runs").sections[0]))["evaluation"].axes
    ends = [line.get_ydata()[-1] for line in axes.lines]
    tops = [path.vertices[:, 1].max() for band in axes.collections for path in band.get_paths()]
    few = len(scores) == 3
    assert (ends, tops) == (([*scores, 360], []) if few else ([np.mean(scores)], [500]))


@pytest.mark.parametrize(
    ("smooth", "expected"),
    [(2, [0, 3, 6, 3.25, 1]), (3, [0, 4, 4, 4 + 1 / 3, 1]), (99, [0, 4, 2.6, 4 + 1 / 3, 1])],
)
def test_smoothing_is_centred_and_keeps_the_ends(smooth, expected):
    (write_run("a", 1) / "evaluations.csv").write_text("step,return\n1,0\n2,0\n3,12\n4,0\n5,1\n")
    assert [y for (y,) in cells("curves", "mean", smooth=smooth)[-5:]] == pytest.approx(expected)


def test_labels_rename_and_order_and_a_game_keeps_its_human_score():
    for n in (1, 3):
        write_run(str(n), 14.6, env="Pong", agent={"n_step": n}, atari={"protocol": "sticky"})
    labels = {"n_step=3": "Ours", "Pong": "Table tennis"}
    assert cells("scores", "group", "env", "human_normalised", labels=labels) == [
        ("Ours", "Table tennis", 1),
        ("n_step=1", "Table tennis", 1),
    ]
    assert cells("runs", "group", labels=labels) == [("n_step=1",), ("Ours",)]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--label c C", "The report has 'a', 'b', 'A-v0'."),
        ("--label a b", "would both be called 'b'"),
        ("--smooth 0", "at least 1"),
    ],
)
def test_bad_options_are_refused(cli, options, said):
    write_study("A-v0", a=[1], b=[2])
    result = cli(f"report runs {options}")
    assert result.code == 2 and said in result.err
