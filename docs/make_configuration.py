"""Write configuration.md from the schema and the defaults: python docs/make_configuration.py"""

import ast
import dataclasses
import inspect
import json
from itertools import pairwise
from pathlib import Path

from pydantic import TypeAdapter

import tabular.settings
from dqn.config.compose import compose
from dqn.config.validation import flatten, validate
from dqn.settings import Agent, Config

INTRO = """\
# Configuration

<!-- Written by make_configuration.py. -->

`python train.py ARGS` is `dqn train ARGS`, a [Hydra](https://hydra.cc) app: override any key as
`KEY=VALUE`, print the result with `--cfg job`, and sweep with `-m`. Every period is in agent steps,
summed over the environments.

In YAML, a value written `{atari: 4, other: 8}` follows the kind of run; `tabular` is a third kind,
which falls back on `other`. Your own preset is a file such as `mine/agent/patient.yaml`, used as
`dqn train --config-dir mine agent=patient`:

```yaml
defaults: [double, _self_]
name: patient
n_step: 5
lr: {atari: 1e-4}
```
"""
RUNS = {
    "Atari": ["env=Pong"],
    "Other": ["env=CartPole-v1"],
    "Tabular": ["env=Taxi-v4", "agent=q_learning"],
}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def keys(schema, prefix=""):
    """Each key with its type and the text under it."""
    body = ast.parse(inspect.getsource(schema)).body[0].body
    texts = {
        field.target.id: " ".join(text.value.value.split())
        for field, text in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }
    for field in dataclasses.fields(schema):
        if dataclasses.is_dataclass(field.type):
            yield from keys(field.type, f"{prefix}{field.name}.")
        elif field.name != "agent":
            yield prefix + field.name, field.type, texts[field.name]


def allowed(annotation):
    schema = TypeAdapter(annotation).json_schema()
    number = schema.get("anyOf", [schema])[0]
    bounds = [
        f"{sign} {f'{number[name]:,}'.replace('1,000,000,000,000,000', '10¹⁵')}"
        for name, sign in BOUNDS.items()
        if name in number
    ]
    return ", ".join(bounds or [f"`{choice}`" for choice in schema.get("enum", [])])


def table(title, schema, prefix, kinds):
    defaults = [flatten(dataclasses.asdict(validate(compose(RUNS[kind])))) for kind in kinds]
    for values in defaults:
        values |= {"env": "Pong", "atari.protocol": "auto"}  # as they are before RUNS sets env
    lines = [f"\n## {title}\n", f"| Key | {' | '.join(kinds)} | Range | Meaning |"]
    lines.append("|---" * (len(kinds) + 3) + "|")
    for key, annotation, text in keys(schema, prefix):
        cells = " | ".join(json.dumps(values[key]).strip('"') for values in defaults)
        lines.append(f"| `{key}` | {cells} | {allowed(annotation)} | {text} |")
    return "\n".join(lines) + "\n"


def page():
    return (
        INTRO
        + table("The run", Config, "", list(RUNS))
        + table("Deep agents, as `agent=dqn` sets them", Agent, "agent.", ["Atari", "Other"])
        + table("Tabular agents", tabular.settings.Settings, "agent.", ["Tabular"])
    )


if __name__ == "__main__":
    Path(__file__).with_name("configuration.md").write_text(page(), encoding="utf-8")
