"""Large dense layers on a CPU with AVX-512, whose time goes into passes over their weights.

- In bfloat16, the weights are cast when they have changed, and not at each pass.
- In float32 on AMD's processors, oneDNN multiplies twice as fast as MKL, PyTorch's usual library.
- A noisy layer builds no weights: x (μ + σ ε_out ε_inᵀ)ᵀ = x μᵀ + ε_out ((ε_in x) σᵀ).
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dqn import machine
from dqn.agent.network import QNetwork
from dqn.agent.values import Values
from dqn.batch import Observation
from dqn.networks.layers import Dense, NoisyDense
from dqn.speed.shortcut import Shortcut, agree

FEWEST_WEIGHTS = 2**14
FEWEST_PRODUCTS = 2**21  # in a pass; fewer do not pay for the call


def prefers_onednn() -> bool:
    is_wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return (
        is_wide and "AMD" in machine.processor() and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def layers_of(network: QNetwork) -> list[Dense]:
    """Those that gain. The output layers are small, and always in float32."""
    if not (network.uses_bfloat16 or prefers_onednn()):
        return []
    layers: list[Any] = [*network.torso.modules(), *network.dense, network.hidden]
    dense = [layer for layer in layers if type(layer) in (Dense, NoisyDense)]
    return [layer for layer in dense if layer.weight.numel() >= FEWEST_WEIGHTS]


class LargeLayers(Shortcut):
    """Wraps a network's `forward`, and that of its large layers. The policy's passes stay plain."""

    def __init__(self, network: QNetwork) -> None:
        super().__init__("large dense layers")
        self._forward, self._is_policy = network.forward, False
        self._dtype = torch.bfloat16 if network.uses_bfloat16 else torch.float32
        self._casts: dict[int, tuple[int, Tensor]] = {}  # by a weight's id: its version and cast
        self._agreed: set[Dense] = set()

    def check_again(self) -> None:
        self._agreed.clear()

    def forward(self, observation: Observation, deterministic: bool = False) -> Values:
        self._is_policy = deterministic
        try:
            return self._forward(observation, deterministic)
        finally:
            self._is_policy = False

    def wrap_layer(self, layer: Dense) -> Callable[..., Tensor]:
        plain, is_cast = layer.forward, self._dtype == torch.bfloat16

        def forward(input: Tensor, noise: bool = False) -> Tensor:
            is_small = input.numel() * layer.out_features < FEWEST_PRODUCTS
            if self._is_policy or is_small or is_cast != torch.is_autocast_enabled("cpu"):
                return plain(input, noise)
            if self.active and layer not in self._agreed:
                self._check(layer, plain, input, noise)
            return self._layer(layer, input, noise) if self.active else plain(input, noise)

        return forward

    def wrap_step(self, step: Callable[..., None]) -> Callable[..., None]:
        """The fused optimiser changes weights without raising their version."""

        def forgetting(*arguments: Any) -> None:
            self._casts.clear()
            step(*arguments)

        return forgetting

    def _layer(self, layer: Dense, input: Tensor, noise: bool) -> Tensor:
        rows, bias = input.flatten(0, -2), layer.bias
        output = self._product(rows, layer.weight)
        if noise and isinstance(layer, NoisyDense):
            e_in, e_out = layer.draw_noise()
            output = output + self._product(rows * e_in, layer.weight_sigma) * e_out
            bias = bias.addcmul(layer.bias_sigma, e_out)
        return (output + bias).to(self._dtype).unflatten(0, input.shape[:-1])

    def _product(self, rows: Tensor, weight: Tensor) -> Tensor:
        version, cast = self._casts.get(id(weight), (None, weight))
        if version != weight._version and self._dtype != weight.dtype:
            cast = weight.detach().to(self._dtype)
            self._casts[id(weight)] = weight._version, cast
        return _Product.apply(rows.to(self._dtype), weight, cast)

    @torch.enable_grad()
    def _check(
        self, layer: Dense, plain: Callable[..., Tensor], input: Tensor, noise: bool
    ) -> None:
        input = input.detach().requires_grad_()
        trained = [input, *(p for p in layer.parameters() if p.requires_grad)]

        def with_gradients(forward: Callable[[], Tensor]) -> list[Tensor]:
            with torch.random.fork_rng(devices=[]):
                output = forward()
            loss = output.float().square().sum()
            return [output, *torch.autograd.grad(loss, trained, materialize_grads=True)]

        found = with_gradients(lambda: self._layer(layer, input, noise))
        wanted = with_gradients(lambda: plain(input, noise))
        tolerance = 0.05 if self._dtype == torch.bfloat16 else 1e-4
        if all(agree(a, b, tolerance) for a, b in zip(found, wanted, strict=True)):
            self._agreed.add(layer)
        else:
            self.step_aside()


class _Product(torch.autograd.Function):
    """x Wᵀ, computed with `cast`, a copy of W that has the type of x."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, cast: Tensor) -> Tensor:
        context.save_for_backward(rows, cast)
        is_narrow = len(cast) >= 8 * len(rows)  # then W is quicker as the left factor
        return _times(cast, rows).T.contiguous() if is_narrow else _times(rows, cast)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (rows, cast), (for_rows, for_weight, _) = context.saved_tensors, context.needs_input_grad
        return (
            _times(gradient, cast.T) if for_rows else None,
            _times(gradient.T, rows.T).float() if for_weight else None,
            None,
        )


def _times(left: Tensor, right: Tensor) -> Tensor:
    """left rightᵀ. In bfloat16, PyTorch chooses oneDNN by itself."""
    if left.dtype == torch.bfloat16:
        return left @ right.T
    return torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")
