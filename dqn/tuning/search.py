"""A search from start to end: the trials, and then the winner against the defaults."""

import json
import logging
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from dqn import machine
from dqn.config.validation import to_yaml
from dqn.errors import BadInput, RunFailed
from dqn.files import write_text
from dqn.runs import lock
from dqn.runs.catalog import read_entry
from dqn.runs.run import command
from dqn.settings import Config
from dqn.sweeps import pool, shares
from dqn.sweeps.plan import Job, sweep_directory
from dqn.text import counted, number, printable
from dqn.tuning import pruning, sampling
from dqn.tuning.request import Request, best_config
from dqn.tuning.space import as_words, as_yaml
from dqn.tuning.study import BEST_FILE, CHECK, RESULT_FILE, Trial, open_study
from dqn.tuning.verdict import Comparison

logger = logging.getLogger(__name__)

FIRST_FRESH_SEED = 1001  # above the trials' seed, and clear of those that people go on to type
MOST_FAILURES = 3  # before any trial has finished: then the fault is not one trial's
ROUNDS = 4  # by default trials run in at least so many waves, so that later ones can learn


def search(request: Request, trials: int, seeds: int, prune: bool) -> str:
    """Do what is unfinished, and give the text of the result."""
    config = request.config
    if config.name is None and config.run_dir is None:
        raise BadInput("dqn tune needs name=NAME, by which it finds its trials again.")
    root = sweep_directory([config], Path("runs"))
    Job(root, config, None).check(request.code)
    at_once = _shares(request, trials, most=max(trials // ROUNDS, 2))
    with lock.holding(root):
        going = _Search(request, root, prune)
        winner = going.run_trials(trials, at_once)
        going.write_best(winner, "It has not been checked on fresh seeds.")
        comparison = going.check(winner, seeds)
        going.write_best(winner, comparison.sentence(), comparison)
    states = Counter(trial.state for trial in going.study.trials)
    tally = ", ".join(f"{count:,} {state}" for state, count in states.most_common())
    lines = [
        f"{counted(states.total(), 'trial')}: {tally}.",
        f"The winner is trial {winner.number}: {command(*as_words(winner.params))}",
        f"It scored {number(winner.score)} in the search, where luck helped to choose it.",
        *["", *comparison.table().splitlines(), "", comparison.sentence()],
        f"Train:  {command('dqn', 'train', root / BEST_FILE, 'seed=1')}",
        f"Report: {command('dqn', 'report', root / CHECK)}",
    ]
    return "\n".join(map(printable, lines))


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def _shares(request: Request, jobs: int, most: int) -> list[shares.Share]:
    """For so many jobs. `most` limits those that run at once, unless the user has set that."""
    configs = [request.config] * (jobs if request.n_jobs > 0 else min(jobs, most))
    gpus = [] if request.n_jobs == 1 else shares.visible_gpus(configs)
    return shares.share_out(configs, request.n_jobs, machine.usable_cores(), gpus)


class _Search:
    def __init__(self, request: Request, root: Path, prune: bool) -> None:
        self._request, self._root, self._prune = request, root, prune
        self.study = open_study(root, request)
        self._has_warned = self._has_given_up = False

    def run_trials(self, count: int, at_once: Sequence[shares.Share]) -> Trial:
        trials, root = self.study.trials, self._root
        for trial in trials:
            job = self._job(trial.directory(root), self._request.run_config(trial.params))
            if job.is_finished and not trial.is_finished:  # it ended as the search was killed
                self._record(trial)
        total = max(count, len(trials))
        if due := total - sum(trial.is_finished for trial in trials):
            pace = f"{min(len(at_once), due)} at a time"
            _say(f"{due:,} of {counted(total, 'trial')} to run, {pace}, in this space:")
            for line in as_yaml(self._request.space).splitlines():
                _say(f"  {line}")
            if self._request.fixed:
                _say(f"Set by the command, and not searched: {', '.join(self._request.fixed)}.")
            _say(f"Progress: {command('dqn', 'status', root)}")
            self._run(self._due_trials(count), at_once, lambda path: self._on_trial(path, total))
        winner = self.study.winner
        if winner is None or self._has_given_up or any(t.state == "unfinished" for t in trials):
            raise self._stopped([t.directory(root) for t in trials if not t.is_finished])
        return winner

    def _due_trials(self, count: int) -> Iterator[Path]:
        """Each is chosen when it can start, from all that is known by then."""
        trials = self.study.trials
        unfinished = [trial for trial in trials if not trial.is_finished]
        for trial in unfinished:  # as in a sweep, a failed run gets another chance
            trial.state = "unfinished"
        while unfinished or len(trials) < count:
            failures = sum(trial.state == "failed" for trial in trials)
            if failures >= MOST_FAILURES and not any(trial.is_finished for trial in trials):
                self._has_given_up = True
                return
            if unfinished:
                trial = unfinished.pop(0)
            elif (params := sampling.suggest(self._request, trials)) is not None:
                trials.append(trial := Trial(number=len(trials), params=params))
            elif not trials:
                raise BadInput("No combination of the space's values is valid.")
            else:
                _say(f"No untried combination was found after {counted(len(trials), 'trial')}.")
                return
            job = self._job(trial.directory(self._root), self._request.run_config(trial.params))
            job.check(self._request.code)
            self.study.save(self._root)  # first, so that no run is without its trial
            job.freeze()
            curves = [other.curve for other in trials if other.is_finished and self._prune]
            pruning.leave(job.directory, pruning.medians(curves, job.config))
            yield job.directory

    def _on_trial(self, directory: Path, total: int) -> None:
        trial, entry = self.study.trials[int(directory.name)], read_entry(directory)
        self._record(trial)
        outcome = f"{entry.status}: {entry.error}" if entry.error else entry.status
        if trial.is_finished:
            how = f"pruned at step {entry.steps:,}" if trial.state == "pruned" else "finished"
            outcome = f"{how}: score {number(trial.score)}"
        best = f" (best {number(self.study.winner.score)})" if self.study.winner else ""
        ended = sum(other.state != "unfinished" for other in self.study.trials)
        _say(f"[{ended}/{total}] trial {trial.number} {outcome}{best}")

    def _record(self, trial: Trial) -> None:
        directory = trial.directory(self._root)
        entry, goal = read_entry(directory), self._request.config.eval.stop_at
        if entry.status == "finished" and entry.eval_return is not None:
            has_solved = goal is not None and entry.eval_return >= goal
            trial.state = "pruned" if entry.stopped_early and not has_solved else "complete"
            trial.score, trial.curve = entry.eval_return, pruning.read_curve(directory)
        elif entry.status == "failed":
            trial.state = "failed"
        self.study.save(self._root)
        pruning.leave(directory, {})  # whoever extends this run does not want it pruned

    def check(self, winner: Trial, count: int) -> Comparison:
        request = self._request
        seeds = [(request.config.seed + FIRST_FRESH_SEED + i) % 2**32 for i in range(count)]
        tuned, defaults = (
            [
                self._job(self._root / CHECK / f"{name}_seed{s}", request.run_config(params, s))
                for s in seeds
            ]
            for name, params in ((f"trial{winner.number:03}", winner.params), ("defaults", {}))
        )
        if due := [job for job in (*tuned, *defaults) if not job.is_finished]:
            for job in due:
                job.check(request.code)
            for job in due:
                job.freeze()
            _say(f"Checking trial {winner.number} and the defaults on {count} fresh seeds.")
            at_once = _shares(request, len(due), most=len(due))
            self._run([job.directory for job in due], at_once, _on_check)
        scores = {}
        for job in (*tuned, *defaults):
            entry = read_entry(job.directory)
            if entry.status == "finished" and entry.eval_return is not None:
                scores[job.directory] = entry.eval_return
        if missing := [job.directory for job in (*tuned, *defaults) if job.directory not in scores]:
            raise self._stopped(missing)  # a comparison of the survivors would flatter them
        return Comparison(
            seeds, [scores[job.directory] for job in tuned], [scores[j.directory] for j in defaults]
        )

    def write_best(self, winner: Trial, remark: str, comparison: Comparison | None = None) -> None:
        (self._root / RESULT_FILE).unlink(missing_ok=True)  # it may be about an earlier winner
        heading = f"# The winner of dqn tune: trial {winner.number}.\n# {remark}\n"
        settings = to_yaml(best_config(self._request, winner.params))
        write_text(self._root / BEST_FILE, heading + settings)
        if comparison:
            result = {"trial": winner.number, "params": winner.params, **asdict(comparison)}
            result |= {key: getattr(comparison, key) for key in ("gain", "interval", "verdict")}
            write_text(self._root / RESULT_FILE, json.dumps(result, indent=2) + "\n")

    def _job(self, directory: Path, config: Config) -> Job:
        if lock.is_held(directory):  # the workers of a killed search save before they leave
            _say(f"Waiting for the process that is still writing {directory}.")
            while lock.is_held(directory):
                time.sleep(0.1)
        job = Job(directory, config, read_entry(directory) if directory.exists() else None)
        if not self._has_warned and job.has_other_source(self._request.code):
            self._has_warned = True
            logger.warning(
                "The source code or a secret has changed since this search began. What is done is "
                "not done again. To repeat it all, use another name."
            )
        return job

    def _run(
        self,
        directories: Iterable[Path],
        at_once: Sequence[shares.Share],
        on_end: Callable[[Path], None],
    ) -> None:
        try:
            pool.run_jobs(directories, at_once, self._request.code.modules, on_end, to_log=True)
        except KeyboardInterrupt:
            _say("Interrupted. Repeat the command to continue.")
            raise

    def _stopped(self, directories: Sequence[Path]) -> RunFailed:
        entry = read_entry(directories[0])
        return RunFailed(
            f"{counted(len(directories), 'run')} did not finish. The first is "
            f"{directories[0]}: {entry.error or entry.status}\n"
            f"To see them all: {command('dqn', 'status', self._root)}\n"
            "Repeat the command to run what is unfinished."
        )


def _on_check(directory: Path) -> None:
    entry = read_entry(directory)
    detail = f"score {number(entry.eval_return)}" if entry.status == "finished" else entry.error
    _say(f"{entry.name} {entry.status}" + (f": {detail}" if detail else ""))
