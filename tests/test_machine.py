import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from dqn.machine import collector_paused, patient_threads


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


@pytest.mark.skipif(sys.platform != "linux", reason="scheduling policies are Linux's")
def test_only_the_threads_started_in_the_block_are_patient():
    with ThreadPoolExecutor(1) as pool:
        with patient_threads():
            pool.submit(list).result()
        assert pool.submit(os.sched_getscheduler, 0).result() == os.SCHED_BATCH
    assert os.sched_getscheduler(0) == os.SCHED_OTHER
