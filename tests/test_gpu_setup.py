"""Finding a GPU and settling on it, with the driver's and PyTorch's answers injected."""

import gc
import sys
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch
from switches import TINY
from training import until_updates

import dqn
from dqn.device import choose_device
from dqn.speed import cuda_graphs
from dqn.training import deep, numerics
from dqn.training.placement import place_replay

GPU = torch.device("cuda", 0)
INSTALL = f"pip install --force-reinstall torch=={torch.__version__.split('+')[0]} --index-url"


@pytest.fixture
def atari(build):
    return build("env=Pong num_envs=1 agent.replay.capacity=100 agent.batch_size=1").envs


def test_the_replay_goes_by_free_memory_less_a_reserve(atari, configure, monkeypatch):
    def place(free, total=80, overrides="", **more):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free * 1e9, total * 1e9))
        return str(place_replay(configure(overrides).agent, atari, GPU, **more))

    assert place(free=9.3, total=10) == "on the GPU, raw, about 7.2 GB when full"
    assert "host memory, compressed" in place(free=9)
    assert "it needs 7.2 GB on the GPU, which has room for 7.0 GB" in place(free=9)
    assert "host memory" in place(free=80, host_because="it began there")
    with pytest.raises(dqn.BadInput, match=r"the GPU has room for 7\.0 GB\. Use less than 97"):
        place(free=9, overrides="agent.replay.store=raw")

    # The first of four jobs finds the card empty and the last does not, and they decide alike.
    monkeypatch.setenv("DQN_RUNS_PER_GPU", "4")
    assert place(free=24, total=24) == place(free=7, total=24) != place(free=40, total=40)


@pytest.mark.parametrize(
    ("capacity", "memory", "form"),
    [(50_000, 8e9, "raw"), (60_000, 64e9, "compressed"), (50_000, 4e9, "compressed")],
)
def test_a_small_replay_on_the_host_stays_raw(
    atari, configure, monkeypatch, capacity, memory, form
):
    monkeypatch.setattr("dqn.machine.usable_memory", lambda: memory)
    settings = configure(f"agent.replay.capacity={capacity}").agent
    assert f"host memory, {form}" in str(place_replay(settings, atari, torch.device("cpu")))


def test_a_replay_makes_way_for_an_update_that_does_not_fit(monkeypatch):
    def place(settings, envs, device, host_because):
        placement = place_replay(settings, envs, device)
        places.append(host_because)
        on_gpu = placement._replace(device=torch.device("cpu", 0))
        return placement._replace(reason=host_because) if host_because else on_gpu

    def crowded(update):
        if not places[-1]:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return update.features.mean()

    places = []
    monkeypatch.setattr(deep, "place_replay", place)
    with dqn.build(env="CartPole-v1", overrides=TINY.split(), auxiliary=crowded) as training:
        assert "in host memory" in training.describe()
        assert "an update does not fit beside it" in training.describe()
        assert until_updates(training, 1).updates == 1


def test_a_card_without_kernels_gets_its_install_line(monkeypatch, caplog):
    def no_kernel(*args, **kwargs):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    card = {"is_available": True, "device_count": 1, "get_device_capability": (7, 0)}
    for name, answer in (card | {"get_device_name": "Tesla V100"}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(dqn.BadInput) as refusal:
        choose_device("cuda")
    for said in (caplog.text, str(refusal.value)):
        assert "no kernels for the Tesla V100" in said and INSTALL in said and "whl/cu126" in said


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for nvidia-smi is a script")
@pytest.mark.parametrize(
    ("driver", "capability", "advice"),
    [
        ("581.15", "8.9", "whl/cu130"),  # PyPI's Windows wheel has no CUDA
        ("535.104.05", "8.0", "whl/cu126"),
        ("580.65", "6.1", "whl/cu126"),
        ("470.82", "", "from version 470 to 525"),
        ("570.86", "12.0", "from version 570 to 580"),
    ],
)
def test_a_card_that_pytorch_cannot_see_is_explained(
    monkeypatch, caplog, driver, capability, advice
):
    answers = f"*name) echo GeForce;; *version) echo {driver};; *cap) echo {capability};;"
    Path("nvidia-smi").write_text(f'#!/bin/sh\ncase "$1" in {answers} esac\n')
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device("auto").type == "cpu" and not caplog.text  # it was hidden on purpose
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert choose_device("auto").type == "cpu"
    assert "cannot use this machine's GeForce" in caplog.text and advice in caplog.text
    with pytest.raises(dqn.BadInput, match=advice):
        choose_device("cuda")


@pytest.mark.parametrize(
    ("precision", "users", "tf32"),
    [
        ("auto", {}, ["convolutions"]),
        ("float32", {}, []),
        ("auto", {"conv": "ieee"}, []),
        ("auto", {"matmul": "tf32"}, ["convolutions", "matrix products"]),
        ("float32", {"matmul": "tf32"}, []),
    ],
)
def test_tf32_is_what_the_run_says_and_the_users_settings_come_back(
    request, precision, users, tf32
):
    kinds = {"conv": torch.backends.cudnn.conv, "matmul": torch.backends.cuda.matmul}
    for kind, value in users.items():
        undo = partial(setattr, kinds[kind], "fp32_precision", kinds[kind].fp32_precision)
        request.addfinalizer(undo)
        kinds[kind].fp32_precision = value
    before = [kind.fp32_precision for kind in kinds.values()]
    with ExitStack() as cleanup:
        assert numerics.prepare_cuda(precision, cleanup) == tf32
        assert sum(kind.fp32_precision == "tf32" for kind in kinds.values()) == len(tf32)
        assert torch.backends.cudnn.deterministic
    assert [kind.fp32_precision for kind in kinds.values()] == before
    assert not torch.backends.cudnn.deterministic


def test_graphs_are_recorded_again_after_a_failed_capture(build, monkeypatch, caplog):
    training = until_updates(build(f"env=CartPole-v1 {TINY}"), 2)
    graph, generator = training.shortcuts.recordings[1], MagicMock()
    recording = graph._recording

    def refuse(*args, **kwargs):
        raise RuntimeError("operation not permitted when stream is capturing")

    cuda = SimpleNamespace(CUDAGraph=list, Stream=list, stream=nullcontext, graph=refuse)
    cuda.default_generators, cuda.current_device, cuda.synchronize = [generator], int, int
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="not permitted"):
        patch.setattr(torch, "cuda", cuda)
        cuda_graphs.record_cuda_graph(lambda: torch.ones(1))
    generator.graphsafe_set_state.assert_called_once_with(generator.clone_state())
    until_updates(training, 4)
    assert graph._recording not in (None, recording) and gc.isenabled() and not caplog.text


def test_omp_num_threads_limits_pytorch_and_not_the_emulators(build, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr("dqn.machine._cgroup_values", lambda *_: [])
    monkeypatch.setenv("DQN_CORES", "4")
    training = build("env=Pong num_envs=4 agent.replay.capacity=100 agent.batch_size=1")
    assert (training.machine["threads"], training.envs.threads) == (1, 4)


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        ("env=CartPole-v1 agent.hidden=[16384,16384,16384]", "network is too large for the 2.0 GB"),
        ("agent.batch_size=16384 num_envs=1 agent.replay.capacity=99", "An update needs at least"),
    ],
)
def test_what_the_host_has_no_memory_for_is_refused(cli, monkeypatch, overrides, said):
    monkeypatch.setattr("dqn.machine.usable_memory", lambda: 2 * 10**9)
    result = cli(f"train {overrides} device=cpu precision=float32 steps=1")
    assert result.code == 2 and said in result.err and not list(Path().iterdir())
