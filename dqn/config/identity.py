"""Telling runs apart by the code that trained them."""

import hashlib
from functools import cache
from pathlib import Path

from dqn.config.user_code import UserCode
from dqn.settings import Config

_ROOT = Path(__file__).parents[2]


def source_hash(config: Config, code: UserCode) -> str:
    return _package_hash()


@cache
def _package_hash() -> str:
    digest = hashlib.sha256()
    for path in sorted([*_ROOT.glob("dqn/**/*.py"), *_ROOT.glob("tabular/*.py")]):
        digest.update(path.relative_to(_ROOT).as_posix().encode())
        digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:16]
