import copy
import gc
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from hypothesis import settings

import dqn
from dqn.cli.main import main
from dqn.config.compose import compose
from dqn.config.validation import validate

TESTS = Path(__file__).parent
sys.path.insert(0, str(TESTS / "support"))

# Hydra makes many small objects, and each full collection would walk through all of PyTorch's.
gc.set_threshold(100_000)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def presets_are_parsed_once():
    """Hydra parses the same ten files for each configuration, which is slow."""
    load, parsed = yaml.load, {}

    def load_once(stream, Loader):
        if not hasattr(stream, "seek"):
            return load(stream, Loader)
        key = (stream.read(), Loader.__name__)
        stream.seek(0)
        if key not in parsed:
            parsed[key] = load(stream, Loader)
        return copy.deepcopy(parsed[key])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(yaml, "load", load_once)
        yield


@pytest.fixture(autouse=True)
def apart(tmp_path, monkeypatch):
    """No test writes into the checkout, or fights another for the cores."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("DQN_CORES", "1")
    monkeypatch.setenv("PYTHONPATH", str(TESTS.parent))
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture
def configure():
    """A validated configuration, from overrides in one string."""
    return lambda overrides="": validate(compose(["device=cpu", *overrides.split()]))


@pytest.fixture
def build():
    """`dqn.build`, from overrides in one string, and open until the test ends."""
    with ExitStack() as cleanup:

        def make(overrides, **keys):
            words = ["device=cpu", *overrides.split()]
            return cleanup.enter_context(dqn.build(overrides=words, **keys))

        yield make


@pytest.fixture
def cli(capsys, caplog):
    """Run a command in this process. An exception that would show a traceback fails the test."""

    def run(line, *more):
        code = 0
        caplog.clear()
        try:
            main([*line.split(), *map(str, more)])
        except SystemExit as stop:
            code = stop.code or 0
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err + "\n".join(caplog.messages))

    return run
