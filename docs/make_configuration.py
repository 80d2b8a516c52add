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

Text needs no quotes of Hydra's: `name=übung` and `run_dir=~/runs/first` work as they are.

## Arguments of the environment and of the agent's parts

`env_kwargs` holds the environment's arguments. `agent.loss_kwargs`, `agent.target_kwargs`,
`agent.network_kwargs`, `agent.auxiliary_kwargs` and `agent.exploration_kwargs` hold those of a deep
agent's parts. These sections take any key, with or without Hydra's `+`, and can be swept like any
other. Their values are numbers, booleans, text, lists and mappings.

```bash
dqn train env=CartPole-v1 agent.exploration=boltzmann agent.exploration_kwargs.temperature=0.5
```

From Python, give `dqn.train` the arguments `exploration="boltzmann"` and
`exploration_kwargs={"temperature": 0.5}`.

If the environment's constructor draws its problem at random, as FrozenLake draws a map with
`env_kwargs.map_name=null`, that draw follows `seed`. Training, evaluation, video and a resume then
all have the same problem. This covers Gymnasium's generators, `np.random.default_rng()` and the
global generators of Python, NumPy and PyTorch. For randomness that should differ between the copies
of an environment, use `self.np_random` in `reset` and `step`.

## Secrets

To give an environment a password or a token, put it in an environment variable and refer to that:

```bash
dqn train env=mine:Market 'env_kwargs.token=${oc.env:TOKEN}'
```

The environment gets the value. Directory names, saved files and error messages get the reference
`${oc.env:TOKEN}`. A reference may stand anywhere under `env_kwargs`, also inside longer text.
`${oc.env:NAME,DEFAULT}` gives a default, and `${oc.decode:${oc.env:NAME}}` reads a number. Under
any other key, `oc.env` is resolved at the start, and the value is saved.

A run's files never cause a variable to be read. To resume, evaluate or film such a run, name the
environment's module (`--import mine`) or the variable (`--import oc.env:TOKEN`). `dqn resume` also
takes the override again. Runs with different values are kept apart by a salted hash (scrypt), which
is slow to guess from, but cannot protect a value that has few possibilities.

## Files

`dqn train mine.yaml` (or `mine.yml`) reads its settings from a file. The defaults fill in what the
file leaves out, and overrides on the command line come last.

```yaml
env: CartPole-v1
agent: rainbow
agent.lr: 1e-3
```

`agent` is a preset's name or a section of keys. A section starts from the preset that its `name` or
`algorithm` gives, and otherwise from the default agent. A file with a `defaults` list of its own is
composed as Hydra does it. `dqn train RUN/config.yaml` repeats a run. If an earlier release wrote
that file, each key that it lacks gets the value that its run implicitly had.

In YAML, a value written `{atari: 4, other: 8}` follows the kind of run; `tabular` is a third kind,
which falls back on `other`. A value for `monte_carlo` applies with that `agent.target`.
Your own preset is a file such as `mine/agent/patient.yaml`, used as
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
        + table("Deep agents, as `agent=auto` sets them", Agent, "agent.", ["Atari", "Other"])
        + table("Tabular agents", tabular.settings.Settings, "agent.", ["Tabular"])
    )


if __name__ == "__main__":
    Path(__file__).with_name("configuration.md").write_text(page(), encoding="utf-8")
