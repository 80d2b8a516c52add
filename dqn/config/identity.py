"""Telling runs apart by all that can change a result and is not in their configuration.

The agent's code and the environment have a hash each. So one method on two environments is still
one method, and two methods on one environment have the same task.
"""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from dqn.config import secrets
from dqn.config.fingerprint import fingerprint, own_spec
from dqn.config.user_code import UserCode
from dqn.config.validation import input_runs
from dqn.settings import PARTS, Config

_ROOT = Path(__file__).parents[2]
# These start runs or show them, and change no result.
_NOT_HASHED = (
    *("dqn/cli/", "dqn/reports/", "dqn/sweeps/", "dqn/video/", "dqn/text.py"),
    *("dqn/exporting/", "dqn/tuning/"),
    *("dqn/runs/board.py", "dqn/runs/catalog.py", "dqn/runs/progress.py"),
    *("tabular/textbook/", "tabular/plots.py"),
)
_HASHED_ALL_THE_SAME = ("tabular/textbook/problems.py",)  # the environments `textbook/…`
_TOKEN = re.compile(
    r"""(?P<comment>\#.*)"""
    r"""|(?P<text>[rbfRBF]{0,2}(?:\"\"\"(?s:\\.|.)*?\"\"\"|'''(?s:\\.|.)*?'''"""
    r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'))"""
    r"""|(?P<newline>\n[ \t]*)|(?P<open>[(\[{])|(?P<close>[)\]}])|\w+|\S"""
)


def source_hash(config: Config, code: UserCode) -> str:
    """Of this package, and after a hyphen, of the agent's parts that are the user's own."""
    names = {} if config.is_tabular else {part: getattr(config.agent, part) for part in PARTS}
    found = {part: code.find(f"agent.{part}", name) for part, name in names.items() if name}
    own = {part: value for part, value in found.items() if value is not None}
    return _package_hash() + (f"-{_hash(fingerprint(own, config.seed))}" if own else "")


def env_hash(config: Config, code: UserCode) -> str | None:
    """Of the user's own environment, and of the secrets in its arguments. None without either."""
    maker = code.find("env", config.env)
    own = own_spec(config.env) if maker is None else maker
    code.env_kwargs(config)  # refuses a variable that the user has not allowed
    secret = secrets.salted_hash(config.env_kwargs)
    if own is None and secret is None:
        return None
    return _hash(fingerprint(own, config.seed), secret or "")


def inputs_hash(config: Config) -> str | None:
    """Of the other run's policy that this one starts from or follows. It holds at step 0 only."""
    for path in input_runs(config).values():
        file = path / "policy.safetensors" if path.is_dir() else path
        if file.is_file():
            with file.open("rb") as opened:
                return hashlib.file_digest(opened, "sha256").hexdigest()[:16]
    return None


def _hash(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]


@cache
def _package_hash() -> str:
    return hash_of_package(_ROOT)


def hash_of_package(root: Path) -> str:
    paths = [*root.glob("dqn/**/*.py"), *root.glob("tabular/**/*.py")]
    texts = []
    for name in sorted(path.relative_to(root).as_posix() for path in paths):
        if name in _HASHED_ALL_THE_SAME or not name.startswith(_NOT_HASHED):
            texts += [name, *_statements((root / name).read_text(encoding="utf-8"))]
    return _hash(*texts)


def _statements(source: str) -> Iterator[str]:
    """Each statement's indentation and tokens, without comments, docstrings and layout.

    `ast.dump` would take several times as long, and differs between versions of Python.
    """
    indent, depth, only_text = "\n", 0, True
    tokens: list[str] = []
    for match in _TOKEN.finditer(source + "\n"):
        kind, token = match.lastgroup, match[0]
        if kind == "newline":
            if depth == 0:
                if not only_text:
                    yield indent + " ".join(tokens)
                indent, tokens, only_text = token, [], True
        elif kind == "text":
            tokens.append(token.replace("'", '"'))
        elif kind != "comment":
            # A comma before a closing bracket is layout if the bracket is on a later line.
            if kind == "close" and tokens[-1] == "," and source[match.start() - 1] != ",":
                tokens.pop()
            depth += (kind == "open") - (kind == "close")
            tokens.append(token)
            only_text = False
