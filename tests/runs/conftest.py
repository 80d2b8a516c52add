import os
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE))


@pytest.fixture(autouse=True)
def accidents_at_hand(apart, monkeypatch):
    """`env=accidents:Walk` works in a subprocess too."""
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([os.environ["PYTHONPATH"], str(HERE)]))
    monkeypatch.delenv("ACCIDENT", raising=False)
