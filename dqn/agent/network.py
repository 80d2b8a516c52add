"""The Q-network: a torso, one hidden layer, an output layer and a head that reads it."""

from functools import partial

import torch
from torch import Tensor, nn

from dqn.agent.losses import LOSSES, Loss
from dqn.agent.normalizer import TargetNormalizer
from dqn.agent.values import Values
from dqn.errors import BadInput
from dqn.layout import Layout
from dqn.networks.heads import make_head
from dqn.networks.inputs import Inputs
from dqn.networks.layers import Dense, NoisyDense
from dqn.networks.torsos import TorsoFactory, hidden_width, make_torso
from dqn.settings import Agent
from dqn.speed import sparse_convolutions as changes


class QNetwork(nn.Module):
    def __init__(
        self,
        settings: Agent,
        layout: Layout,
        bfloat16: bool = False,
        torso: TorsoFactory | None = None,
        loss: Loss | None = None,
    ) -> None:
        super().__init__()
        self.layout, self._bfloat16 = layout, bfloat16
        raw_pixels = torso is None and settings.network != "mlp"
        self.inputs = Inputs(layout, raw_pixels, settings.standardize_inputs)
        self._has_modes = torso is not None or settings.spectral_norm
        self.torso = make_torso(settings, layout, torso).eval()
        self.skips_unchanged = torso is None and changes.fits(self.torso, layout)
        features = self._count_features()
        dense = partial(NoisyDense, sigma=settings.noisy_sigma) if settings.noisy else Dense
        norm = nn.LayerNorm if settings.layer_norm else nn.Identity
        width = hidden_width(settings, layout)
        both = 2 * width if settings.dueling else width  # one product serves the two streams
        self.head = make_head(settings, features, loss or LOSSES.get(settings.loss, LOSSES["mse"]))
        self.feature_norm = norm(features)
        self.hidden = dense(features, both)
        self.hidden_norm = norm(both)
        self.activation = nn.ReLU(inplace=True)
        self.output = dense(width, layout.actions * self.head.outputs)
        self.value = dense(width, self.head.outputs) if settings.dueling else None
        self.normalizer = TargetNormalizer() if settings.normalize_targets else None
        if torso is None:  # a user's may `view` its features, which channels-last forbids
            self.torso.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.eval()

    @torch.no_grad()
    def _count_features(self) -> int:
        blank = torch.zeros(2, *self.layout.shape, dtype=getattr(torch, self.layout.dtype))
        features = self.torso(self.inputs(blank))
        if features.ndim != 2 or len(features) != 2:
            raise BadInput(
                f"agent.network should return [batch, features], and gave {list(features.shape)} "
                "for a batch of 2."
            )
        return int(features.shape[1])

    def forward(self, observation: Tensor, deterministic: bool = False) -> Values:
        """`deterministic` means no noise, fixed quantiles and float32."""
        sample = not deterministic
        if self._bfloat16 and sample:
            # Cached casts would outlive a CUDA graph's capture.
            with torch.autocast(observation.device.type, torch.bfloat16, cache_enabled=False):
                features = self.torso(self.inputs(observation, torch.bfloat16))
                hidden, fractions = self._hidden(features, sample)
        else:
            if sample and self.skips_unchanged and observation.is_cpu:
                features = changes.features(self.torso, self.inputs, observation)
            else:
                features = self.torso(self.inputs(observation))
            hidden, fractions = self._hidden(features, sample)
        outputs = self._outputs(hidden.float(), sample)
        if self.normalizer is not None:
            outputs = self.normalizer.restore(outputs)
        return self.head.values(outputs, fractions)

    def _hidden(self, features: Tensor, sample: bool) -> tuple[Tensor, Tensor | None]:
        features, fractions = self.head.embed(self.feature_norm(features), sample)
        return self.activation(self.hidden_norm(self.hidden(features, sample))), fractions

    def learning_pass(self, observation: Tensor) -> Values:
        """The only pass in which dropout, running statistics and the like are active."""
        if not self._has_modes:
            return self(observation)
        self.torso.train()
        try:
            return self(observation)
        finally:
            self.torso.eval()

    def _outputs(self, hidden: Tensor, noise: bool) -> Tensor:
        """`[..., actions, outputs]`. Dueling: Q = V + A − mean A (Wang et al. 2016)."""
        shape = (self.layout.actions, -1)
        if self.value is None:
            return self.output(hidden, noise).unflatten(-1, shape)
        for_advantage, for_value = hidden.chunk(2, -1)
        advantage = self.output(for_advantage, noise).unflatten(-1, shape)
        value = self.value(for_value, noise).unsqueeze(-2)
        return value + advantage - advantage.mean(-2, keepdim=True)

    def output_layers(self) -> list[Dense]:
        return [layer for layer in (self.output, self.value) if layer is not None]

    @torch.no_grad()
    def q_values(self, observation: Tensor) -> Tensor:
        """The deterministic Q: `[batch, actions]`."""
        return self.forward(observation, deterministic=True).q
