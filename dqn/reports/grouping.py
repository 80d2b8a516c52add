"""Which runs are compared, and which are seeds of one another."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from dqn.config.validation import unknown_key
from dqn.errors import BadInput
from dqn.reports.logs import same_episodes
from dqn.runs import catalog
from dqn.runs.catalog import Entry, Settings
from dqn.text import counted

SOURCE, OWN_CODE, ENV_HASH, INPUTS = "source", "own_code", "env_hash", "inputs_hash"
# A score means something else under other values of these, so `--by` never pools over them.
NEVER_POOLED = ("eval.epsilon", "eval.max_steps", SOURCE, OWN_CODE)
# These name the section, the task or the seed. More episodes only make a score more precise.
NOT_A_METHOD = ("atari.protocol", "steps", "env", "seed", "eval.episodes")

Seeds = dict[str, list[Entry]]  # the runs of one seed are averaged


@dataclass
class Section:
    """The runs of one protocol and one budget."""

    protocol: str | None  # None outside Atari
    budget: int
    groups: dict[str, dict[str, Seeds]] = field(default_factory=dict)  # by group, then by task
    settings: dict[str, Settings] = field(default_factory=dict)  # that differ between the groups
    notes: list[str] = field(default_factory=list)
    repeats: list[tuple[Entry, Entry]] = field(default_factory=list)  # a run, and its original
    envs: dict[str, str] = field(default_factory=dict)  # each task's name before it was labelled

    @property
    def title(self) -> str:
        return (f"Atari ({self.protocol}), " if self.protocol else "") + f"{self.budget:,} steps"

    @property
    def tasks(self) -> list[str]:
        return sorted({task for tasks in self.groups.values() for task in tasks}, key=_naturally)

    def env_of(self, task: str) -> str:
        return self.envs.get(task, task)

    @property
    def runs(self) -> list[tuple[str, Entry]]:
        """Each run that counts, after the name of its group."""
        cells = [(group, seeds) for group, tasks in self.groups.items() for seeds in tasks.values()]
        return [(group, run) for group, seeds in cells for same in seeds.values() for run in same]


def arrange(runs: Sequence[tuple[Entry, Settings]], by: Sequence[str]) -> list[Section]:
    known = list(dict.fromkeys(key for _, settings in runs for key in settings))
    for key in by:
        if runs and key not in known:
            raise BadInput(unknown_key(key, known))
    apart: dict[tuple[str, int], list[tuple[Entry, Settings]]] = {}
    for entry, settings in runs:
        # An Atari game's arguments change its rules, and so are part of the protocol.
        rules = _spelled(settings, sorted(filter(_is_argument, settings)))
        protocol = ", ".join(filter(None, [entry.protocol, rules])) if entry.protocol else ""
        apart.setdefault((protocol, entry.target_steps), []).append((entry, settings))
    return [_fill(Section(key[0] or None, key[1]), apart[key], by) for key in sorted(apart)]


def relabel(sections: Sequence[Section], labels: Mapping[str, str]) -> None:
    """Rename groups and tasks. The labelled groups come first, in the order of `labels`."""
    if not isinstance(labels, Mapping):
        raise BadInput("labels should be a dict, such as {'n_step=3': '3-step DQN'}.")
    known = list(dict.fromkeys(name for s in sections for name in (*s.groups, *s.tasks)))
    for name, label in labels.items():
        if known and name not in known:
            raise BadInput(
                f"There is no group or environment {name!r} to label. The report has "
                f"{listed([*map(repr, known)], 20)}."
            )
        if not isinstance(label, str) or not label.strip():
            raise BadInput(f"The label of {name!r} should be text, and is {label!r}.")
    for section in sections:
        order = dict.fromkeys(name for name in (*labels, *section.groups) if name in section.groups)
        groups, section.envs = _by_label(order, labels), _by_label(section.tasks, labels)
        section.settings = {label: section.settings[name] for label, name in groups.items()}
        section.groups = {
            label: {labels.get(task, task): seeds for task, seeds in section.groups[name].items()}
            for label, name in groups.items()
        }


def _by_label(names: Iterable[str], labels: Mapping[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in names:
        if (first := found.setdefault(label := labels.get(name, name), name)) != name:
            raise BadInput(f"{first!r} and {name!r} would both be called {label!r}.")
    return found


def _fill(section: Section, runs: list[tuple[Entry, Settings]], by: Sequence[str]) -> Section:
    every = [settings for _, settings in runs]
    varying = catalog.differing(every)
    arguments = [key for key in varying if _is_argument(key) and key not in by]
    task_keys = catalog.distinguishing(every, ["env", *arguments])
    methods = [
        key
        for key in varying
        if not (key in NOT_A_METHOD or catalog.is_incidental(key) or _is_argument(key))
    ]
    keys = [*by, *(key for key in methods if not by or key in NEVER_POOLED)]
    shown = catalog.distinguishing(every, keys)
    if SOURCE in keys and SOURCE not in shown and SOURCE in varying:
        shown.append(SOURCE)

    alike: dict[tuple[str | None, ...], list[Entry]] = {}  # in their settings and seed
    members: dict[str, list[Settings]] = {}
    for entry, settings in runs:
        group = _spelled(settings, shown or by or ["agent"]) or "(not set)"
        task = settings["env"]
        if more := _spelled(settings, filter(_is_argument, task_keys)):
            task += f" ({more.replace('env_kwargs.', '')})"
        same = (group, task, *(settings.get(key) for key in ("seed", *methods)))
        earlier = alike.setdefault(same, [])
        if original := next((run for run in earlier if _repeats(entry, run)), None):
            section.repeats.append((entry, original))
            continue
        earlier.append(entry)
        seeds = section.groups.setdefault(group, {}).setdefault(task, {})
        seeds.setdefault(settings["seed"], []).append(entry)
        members.setdefault(group, []).append(settings)

    section.groups = {name: section.groups[name] for name in sorted(members, key=_naturally)}
    for name in section.groups:
        section.settings[name] = {
            key: " | ".join(dict.fromkeys(settings.get(key, "") for settings in members[name]))
            for key in methods
        }
    mixed = {key for group in members.values() for key in catalog.differing(group)}
    if pooled := [key for key in methods if key in mixed]:
        section.notes.append(
            f"Groups pool runs that differ in {', '.join(pooled)}. Those that share a seed and an "
            "environment are averaged, and count as one."
        )
    if unequal := [" and ".join(run.name for run in same) for same in alike.values() if same[1:]]:
        section.notes.append(
            "Runs with the same settings and seed but different results are averaged, and count "
            f"as one seed: {listed(unequal)}."
        )
    if SOURCE in methods:
        versions = counted(len({settings[SOURCE] for settings in every}), "version")
        section.notes.append(
            f"The runs come from {versions} of the source code, which are kept apart. "
            "If the edits did not touch learning, --pool-sources joins them."
        )
    return section


def _repeats(run: Entry, other: Entry) -> bool:
    """Whether `run` has no result that `other` lacks."""
    return (
        run.steps == other.steps
        and run.eval_return in (None, other.eval_return)
        and same_episodes(run.directory, other.directory)
    )


def _is_argument(key: str) -> bool:
    """Whether the key makes another environment of the same name."""
    return key.startswith("env_kwargs.") or key == ENV_HASH


def listed(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def _spelled(settings: Settings, keys: Iterable[str]) -> str:
    return " ".join(
        settings[key] if key == "agent" else f"{key.removeprefix('agent.')}={settings[key]}"
        for key in keys
        if key in settings
    )


def _naturally(text: str) -> list[str | float]:
    """A sort key that puts `n_step=3` before `n_step=10`."""
    parts = re.split(r"(\d+(?:\.\d+)?(?:e[-+]?\d+)?)", text)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
