"""From overrides as users type them to overrides as Hydra's grammar wants them."""

import re
from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from dqn.config.validation import OPEN_SECTIONS

# The run directory is ours, so Hydra makes none and logs nothing. They are overrides, not YAML,
# so that they also hold when a run's own config.yaml is the primary configuration.
QUIET_HYDRA = [
    "hydra.run.dir=.",
    "hydra.sweep.dir=runs",
    "hydra.sweep.subdir=.",
    "hydra.output_subdir=null",
    "hydra/job_logging=none",
    "hydra/hydra_logging=none",
]
SWEEP_PRESETS = ("launcher", "games")  # config groups that describe a sweep, not one run

_PATH_KEYS = ("name", "run_dir", "agent.warm_start", "agent.policy")
_OPEN_KEY = re.compile(rf"^\+*(?=(?:{'|'.join(map(re.escape, OPEN_SECTIONS))})[.=])")
_PLAIN = re.compile(r"[\w ./:+*@?|$%\\-]*", re.ASCII)  # what Hydra reads without quotes
_CHARACTER = r"(?:\$\{(?:[^{}]|\{[^{}]*\})*\}|[^,\[\]()])"  # an interpolation counts as one
# One item of a list or a sweep: in quotes already, or up to the next comma or bracket.
_ITEM = re.compile(rf"""'[^']*'|"[^"]*"|(?!\s)({_CHARACTER}+)""")


def key_of(override: str) -> str:
    return override.lstrip("+").partition("=")[0]


def for_hydra(overrides: Sequence[str]) -> list[str]:
    """Sections without fixed keys need no `+`, and text needs no quotes."""
    return [_quoted(_OPEN_KEY.sub("++", override)) for override in overrides]


def add_presets(overrides: Sequence[str]) -> list[str]:
    """These groups have no default, and need no `+` all the same."""
    return [f"+{word}" if word.partition("=")[0] in SWEEP_PRESETS else word for word in overrides]


def _quoted(override: str) -> str:
    """The first spelling that Hydra can read. If there is none, Hydra reports what was typed."""
    key, _, value = override.partition("=")
    if _PLAIN.fullmatch(value):
        return override
    spellings = [value]
    if not value.startswith("{"):
        spellings.append(_ITEM.sub(_quoted_item, value))
    if key_of(override) in _PATH_KEYS:  # elsewhere, an odd bracket is more likely a mistake
        spellings.append(_in_quotes(value))
    return next((word for text in spellings if _is_readable(word := f"{key}={text}")), override)


def _quoted_item(match: re.Match[str]) -> str:
    item = match[1]
    is_text = item and not item.startswith(("{", "}")) and not _PLAIN.fullmatch(item)
    return _in_quotes(item) if is_text else match[0]


def _in_quotes(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _is_readable(override: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([override])
    except HydraException:
        return False
    return True
