"""What all shortcuts share: a check against the plain path, and a way to step aside."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor, nn

logger = logging.getLogger(__name__)

Pass = Callable[..., Tensor]
TOLERANCE, BFLOAT16_TOLERANCE = 1e-4, 0.05


class Shortcut:
    """Wraps one method of the plain path, and is put in its place."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.active = True
        self.checked = False

    def check_again(self) -> None:
        """At the next call. A check on made-up data proves little."""
        self.checked = False

    def step_aside(
        self, reason: str | Exception = "its result differs from the plain code's"
    ) -> None:
        self.active = False
        reason = str(reason).partition("\n")[0].removesuffix(".")
        logger.warning("Not using %s: %s. The plain code runs instead.", self.name, reason)


class LayerShortcut(Shortcut):
    """Wraps a method of several layers, and checks each one's output and gradients."""

    def __init__(self, name: str, tolerance: float = TOLERANCE) -> None:
        super().__init__(name)
        self._tolerance = tolerance
        self._agreed: set[nn.Module] = set()

    def check_again(self) -> None:
        self._agreed.clear()

    def checked_call(self, layer: nn.Module, quick: Pass, plain: Pass, *inputs: Tensor) -> Tensor:
        return (quick if self.holds_for(layer, quick, plain, *inputs) else plain)(*inputs)

    def holds_for(self, layer: nn.Module, quick: Pass, plain: Pass, *inputs: Tensor) -> bool:
        if self.active and layer not in self._agreed:
            self._check(layer, quick, plain, [input.detach().requires_grad_() for input in inputs])
        return self.active

    @torch.enable_grad()
    def _check(self, layer: nn.Module, quick: Pass, plain: Pass, inputs: list[Tensor]) -> None:
        trained = [*inputs, *(p for p in layer.parameters() if p.requires_grad)]

        def with_gradients(forward: Pass) -> list[Tensor]:
            with torch.random.fork_rng(devices=[]):
                output = forward(*inputs)
            loss = output.float().square().sum()
            return [output, *torch.autograd.grad(loss, trained, materialize_grads=True)]

        wanted = with_gradients(plain)
        try:
            found = with_gradients(quick)
        except RuntimeError as error:  # if PyTorch's insides change
            return self.step_aside(error)
        tolerance = BFLOAT16_TOLERANCE if wanted[0].dtype == torch.bfloat16 else self._tolerance
        if all(agree(a, b, tolerance) for a, b in zip(found, wanted, strict=True)):
            self._agreed.add(layer)
        else:
            self.step_aside()


def agree(found: Tensor, wanted: Tensor, tolerance: float) -> bool:
    """To within a share of the whole tensor's size, since a single number may be near 0."""
    if found.shape != wanted.shape:
        return False
    found, wanted = (tensor.double().nan_to_num(0, 0, 0) for tensor in (found, wanted))
    return bool(torch.dist(found, wanted) <= tolerance * wanted.norm())
