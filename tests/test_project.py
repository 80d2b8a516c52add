"""The project's own rules: its layers, and docs that agree with the code."""

import ast
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
APP_ONLY = ("dqn.app", "hydra", "omegaconf", "rich", "tensorboard")
FORBIDDEN = {
    "tabular/*.py": (*APP_ONLY, "dqn", "torch"),
    "dqn/agent/*.py": (*APP_ONLY, "dqn.loops.replay", "dqn.replay", "dqn.envs"),
    "dqn/replay/*.py": (*APP_ONLY, "dqn.loops.replay", "dqn.agent", "dqn.envs"),
    "dqn/envs/*.py": (*APP_ONLY, "dqn.loops.replay", "dqn.agent", "dqn.replay", "torch"),
    "dqn/loops/replay.py": APP_ONLY,
    "dqn/loops/evaluation.py": APP_ONLY,
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (f"{module}{alias.name}." for alias in node.names)


@pytest.mark.parametrize(("pattern", "forbidden"), FORBIDDEN.items())
def test_imports_point_down(pattern, forbidden):
    found = {name for path in ROOT.glob(pattern) for name in imports(path)}
    assert found
    assert not {name for name in found if name.startswith(tuple(f"{f}." for f in forbidden))}


def test_the_key_reference_is_current():
    page = runpy.run_path(ROOT / "docs/make_configuration.py")["page"]()
    assert (ROOT / "docs/configuration.md").read_text(encoding="utf-8") == page


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
