"""Large dense layers on a CPU with AVX-512, whose time goes into passes over their weights.

- In bfloat16, the weights are not cast again for each pass.
- In float32 on AMD's processors, oneDNN multiplies twice as fast as MKL, PyTorch's usual library.
- A noisy layer builds no weights: x (μ + σ ε_out ε_inᵀ)ᵀ = x μᵀ + ε_out ((ε_in x) σᵀ).
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from dqn import machine
from dqn.agent.network import QNetwork
from dqn.agent.values import Values
from dqn.batch import Observation
from dqn.networks.layers import Dense, NoisyDense
from dqn.speed.shortcut import LayerShortcut

FEWEST_WEIGHTS = 2**14
FEWEST_PRODUCTS = 2**21  # in a pass; fewer do not pay for the call
FEW_ROWS = 32


@cache
def prefers_onednn() -> bool:
    is_wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return (
        is_wide and "AMD" in machine.processor() and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def layers_of(network: QNetwork) -> list[Dense]:
    """Those that may gain. The output layer, which many actions make large, is in float32."""
    if not (network.uses_bfloat16 or prefers_onednn()):
        return []
    layers: list[Any] = [*network.torso.modules(), *network.dense, network.hidden]
    layers += [network.output] if prefers_onednn() else []
    dense = [layer for layer in layers if type(layer) in (Dense, NoisyDense)]
    return [layer for layer in dense if layer.weight.numel() >= FEWEST_WEIGHTS]


class LargeLayers(LayerShortcut):
    """Wraps a network's `forward`, and that of its large layers. The policy's passes stay plain."""

    def __init__(self, network: QNetwork) -> None:
        super().__init__("large dense layers")
        self._forward, self._is_policy = network.forward, False
        self._casts: dict[int, tuple[int, Tensor]] = {}  # by a weight's id: its version and cast

    def forward(self, observation: Observation, deterministic: bool = False) -> Values:
        self._is_policy = deterministic
        try:
            return self._forward(observation, deterministic)
        finally:
            self._is_policy = False

    def layer_forward(self, layer: Dense, input: Tensor, noise: bool = False) -> Tensor:
        is_small = input.numel() * layer.out_features < FEWEST_PRODUCTS
        gains = torch.is_autocast_enabled("cpu") or prefers_onednn()
        plain = partial(type(layer).forward, layer, noise=noise)
        if self._is_policy or is_small or not gains:
            return plain(input)
        return self.checked_call(layer, partial(self._layer, layer, noise=noise), plain, input)

    def then_forget_casts(self, method: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        """A fused optimiser changes weights without raising their version."""
        try:
            return method(*arguments, **named)
        finally:
            self.forget_casts()

    def forget_casts(self) -> None:
        self._casts.clear()

    def __getstate__(self) -> dict[str, Any]:
        """A copy of the network is plain: no one would tell it that its weights have changed."""
        return vars(self) | {"active": False, "_casts": {}, "_agreed": set()}

    def _layer(self, layer: Dense, input: Tensor, noise: bool) -> Tensor:
        rows = input.flatten(0, -2).contiguous()  # with gaps between rows, oneDNN takes far longer
        output = self._product(rows, layer.weight, layer.bias)
        if noise and isinstance(layer, NoisyDense):
            e_in, e_out = layer.draw_noise()
            spread = self._product(rows * e_in, layer.weight_sigma, layer.bias_sigma)
            output = output.addcmul(spread, e_out).to(spread.dtype)
        # Autograd would copy a view's gradient for the ReLU that changes it.
        return output if input.ndim == 2 else output.unflatten(0, input.shape[:-1])

    def _product(self, rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return _Product.apply(rows, weight, bias, weight)
        version, cast = self._casts.get(id(weight), (None, weight))
        if version != weight._version:
            cast = weight.detach().bfloat16()
            self._casts[id(weight)] = weight._version, cast
        return _Product.apply(rows.bfloat16(), weight, bias.bfloat16(), cast)


class _Product(torch.autograd.Function):
    """x Wᵀ + b, computed with `cast`, a copy of W that has the type of x."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor, cast: Tensor) -> Tensor:
        context.save_for_backward(rows, cast)
        if min(cast.shape) >= 8 * len(rows):  # then W is quicker as the left factor
            return _times(cast, rows).T.clone(memory_format=torch.contiguous_format).add_(bias)
        return _times(rows, cast, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, cast), (for_rows, for_weight, _, _) = context.saved_tensors, context.needs_input_grad
        return (
            _times(gradient, cast.T) if for_rows else None,
            _weight_gradient(gradient, rows) if for_weight else None,
            gradient.sum(0),
            None,
        )


def _weight_gradient(gradient: Tensor, rows: Tensor) -> Tensor:
    """Of few rows, it takes longer to cast than to compute in float32."""
    if len(rows) <= FEW_ROWS and prefers_onednn():
        gradient, rows = gradient.float(), rows.float()
    return _times(gradient.T, rows.T).float()


def _times(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """left rightᵀ + bias. In bfloat16, PyTorch chooses oneDNN by itself."""
    if left.dtype == torch.bfloat16:
        return F.linear(left, right, bias)
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")
