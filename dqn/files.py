"""Files that are whole or absent, and arrays that prove themselves undamaged."""

import hashlib
import json
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dqn.errors import BadInput

FORMAT = 1
_ARRAY = "$array"
RETRY_SECONDS = (0.01, 0.03, 0.1, 0.3)


class DamagedFile(BadInput):
    pass


@contextmanager
def replacing(path: Path) -> Iterator[Any]:
    """A binary file that takes the place of `path` once it is whole and on the disk."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)  # a link left there must not be written through
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    if sys.platform != "win32":  # the new name is durable only once its directory is
        directory = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)


def _replace(partial: Path, path: Path) -> None:
    """Windows refuses to replace a file that another process has open, as `dqn status` may."""
    for seconds in RETRY_SECONDS:
        try:
            partial.replace(path)
            return
        except PermissionError:
            if path.is_symlink() or not path.is_file():
                raise
            time.sleep(seconds)
    # A reader that keeps the file open still lets others write into it.
    with partial.open("rb") as new, path.open("r+b") as file:
        shutil.copyfileobj(new, file)
        file.truncate()
        file.flush()
        os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def check_format(version: object, path: Path) -> None:
    if version != FORMAT:
        raise BadInput(
            f"{path} has format {version}, and this release reads format {FORMAT}. Upgrade dqn-lab."
        )


def write_tree(path: Path, tree: dict[str, Any]) -> str:
    """Save nested dicts and lists of arrays and JSON values as safetensors; give the checksum."""
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps({"format": FORMAT, "tree": _lift(tree, "", arrays)})
    checksum = _checksum(text, arrays)
    with replacing(path) as file:
        # One entry, because safetensors writes several in an order that varies.
        file.write(save(arrays, metadata={"dqn-lab": checksum + text}))
    return checksum


def _lift(node: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """Move the arrays under `node` into `arrays`, and leave their names in their places."""
    if isinstance(node, np.ndarray):
        arrays[name] = np.asarray(node, order="C")
        return {_ARRAY: name}
    if isinstance(node, dict | list | tuple):
        items = node.items() if isinstance(node, dict) else enumerate(node)
        lifted = {k: _lift(item, f"{name}/{k}".removeprefix("/"), arrays) for k, item in items}
        return lifted if isinstance(node, dict) else list(lifted.values())
    return node


def read_tree(path: Path, expected: str | None = None) -> dict[str, Any]:
    if not path.is_file():
        raise DamagedFile(f"{path} is missing.")
    try:
        with safe_open(path, "numpy") as file:
            entry = (file.metadata() or {})["dqn-lab"]
            arrays = {name: file.get_tensor(name) for name in sorted(file.keys())}
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise DamagedFile(f"{path} is damaged: {error}") from None
    checksum, text = entry[:64], entry[64:]
    if checksum != _checksum(text, arrays) or expected not in (None, checksum):
        raise DamagedFile(f"{path} is damaged: its checksum does not match.")
    content = json.loads(text, object_hook=lambda d: arrays[d[_ARRAY]] if _ARRAY in d else d)
    check_format(content["format"], path)
    return content["tree"]


def _checksum(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()
