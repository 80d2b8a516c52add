"""What a function does and which variables it uses. Bytecode exists even where no source does."""

import dis
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

_LAYOUT = ("NOP", "EXTENDED_ARG")
_VARIABLES = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FAST")
_SUBSCRIPTS = ("BINARY_SUBSCR", "STORE_SUBSCR", "COPY")  # COPY begins `x[key] += 1`
_MUTATORS = frozenset(
    {"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "clear"}
    | {"pop", "popleft", "popitem", "remove", "discard", "fill"}
)


@dataclass
class Use:
    """`log["loss"].append(x)` has the path `["log", "loss"]`, and changes what that leads to."""

    path: list[str]
    is_global: bool
    assigns: bool = False  # gives the path's last name another value
    changes: bool = False  # alters that value in place


def nested(code: CodeType) -> Iterator[CodeType]:
    """`code`, and the lambdas, comprehensions, functions and classes inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname not in _LAYOUT]


def operations(code: CodeType) -> list[Any]:
    """The signature and the instructions, which comments, docstrings and layout do not change."""
    steps = _instructions(code)
    found: list[Any] = [inspect.getargs(code)]
    for step, following in zip(steps, [*steps[1:], steps[-1]], strict=True):
        argument = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        if step.opcode in dis.hasjrel:
            argument = sum(other.offset < step.argval for other in steps)
        if not {"__doc__", "__firstlineno__"} & {_stored(step), _stored(following)}:
            found.append((step.opname, argument))
    return found


def _stored(step: dis.Instruction) -> str | None:
    return step.argval if step.opname == "STORE_NAME" else None


def imports(code: CodeType) -> Iterator[str]:
    """The modules that `code` imports as it runs, with a dot for each level of a relative one."""
    steps = _instructions(code)
    for index, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            module = "." * steps[index - 2].argval + step.argval
            yield module
            for name in steps[index - 1].argval or ():  # each of these may be a module too
                yield module + ("" if module.endswith(".") else ".") + name


def uses(code: CodeType) -> list[Use]:
    """Each variable that `code` uses, with the attributes and constant keys that follow it."""
    found: list[Use] = []
    # All the instructions of `a.b[c].d` begin at the same place in the source.
    begun: dict[Any, Use] = {}
    # From Python 3.13 one instruction may load two variables, and the second has only its line.
    seconds: dict[int | None, Use] = {}
    steps = _instructions(code)
    for index, step in enumerate(steps[:-1]):
        op, name, where = step.opname, step.argval, step.positions
        place = (where.lineno, where.col_offset) if where else (None, None)
        use = begun.get(place)
        if op == "LOAD_GLOBAL" and name == "type" and steps[index + 1].opname == "LOAD_FAST":
            found.append(Use([steps[index + 1].argval, "__class__"], is_global=False))
            begun[place] = found[-1]
            continue
        if op.startswith(_VARIABLES) or op == "STORE_FAST_LOAD_FAST":
            for variable in name if isinstance(name, tuple) else [name]:
                found.append(Use([variable], op in ("LOAD_GLOBAL", "LOAD_NAME")))
            begun[place] = found[-len(name) if op == "LOAD_FAST_LOAD_FAST" else -1]
            if isinstance(name, tuple):
                seconds.setdefault(place[0], found[-1])
            continue
        if use is None and steps[index - 1].opname.endswith("_FAST_LOAD_FAST"):
            use = begun[place] = found[-1]
        elif use is None and op == "STORE_SUBSCR":
            use = seconds.get(place[0])
        if op in ("STORE_GLOBAL", "STORE_DEREF"):
            if op == "STORE_GLOBAL" or name in code.co_freevars:
                found.append(Use([name], op == "STORE_GLOBAL", assigns=True))
        elif use is None or use.assigns or use.changes:
            continue
        elif op in ("LOAD_ATTR", "LOAD_METHOD"):
            if name in _MUTATORS or (name.endswith("_") and not name.startswith("_")):
                use.changes = True  # PyTorch's in-place methods end in `_`
            else:
                use.path.append(name)
        elif op == "STORE_ATTR":
            use.assigns = True
            if use.path[1:][-1:] != [name]:  # `x.n += 1` has loaded it already
                use.path.append(name)
        elif op in _SUBSCRIPTS:
            key = steps[index - 1]
            if key.opname == "LOAD_CONST" and isinstance(key.argval, str):
                use.path.append(key.argval)
                use.assigns = op != "BINARY_SUBSCR"
            elif op == "STORE_SUBSCR":
                use.changes = True
    return found
