"""Recording a function's kernels as a CUDA graph, which launches them all in one call."""

from collections.abc import Callable

import torch
from torch import Tensor

from dqn.machine import collector_paused
from dqn.speed.capture import Recording

# A failed capture can leave the random generator unusable, so its state is replaced. Earlier graphs
# would go on drawing from the old state: they are recorded again when this number changes.
generator_replacements = 0


def record_cuda_graph(call: Callable[[], Tensor]) -> Recording:
    global generator_replacements
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    spare = generator.clone_state()
    torch.cuda.synchronize()
    try:
        # Freeing an earlier run's graph during a capture would invalidate it.
        with collector_paused(), torch.cuda.stream(stream):
            for _ in range(3):  # libraries make their workspaces on a stream's first calls
                call()
            with torch.cuda.graph(graph, stream=stream):
                output = call()
    except RuntimeError:
        generator.graphsafe_set_state(spare)
        generator_replacements += 1
        raise
    finally:
        torch.cuda.synchronize()
    return Recording(graph.replay, output)
