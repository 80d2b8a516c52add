import gc

import pytest

from dqn.machine import collector_paused


@pytest.mark.parametrize("collecting", [True, False])
def test_a_failed_import_leaves_the_collector_as_it_was(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        with pytest.raises(ImportError), collector_paused():
            assert not gc.isenabled()
            raise ImportError
        assert gc.isenabled() == collecting
    finally:
        gc.enable()
