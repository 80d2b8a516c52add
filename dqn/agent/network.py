"""The Q-network: a torso, dense layers, an output layer and a head that reads it."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dqn.agent.values import Values
from dqn.batch import Observation
from dqn.device import HOST, upload_observation
from dqn.errors import BadInput
from dqn.layout import MASK, Layout
from dqn.networks.heads import make_head
from dqn.networks.inputs import Inputs, NamedInputs
from dqn.networks.layers import Dense, NoisyDense
from dqn.networks.normalizer import TargetNormalizer
from dqn.networks.torsos import (
    TorsoFactory,
    dense_layers,
    make_torso,
    normalize_before_relus,
    widths_after_torso,
)
from dqn.settings import Agent


class QNetwork(nn.Module):
    """`deterministic` means no noise, fixed quantiles and float32, as in evaluation."""

    reward_unit: Tensor

    def __init__(
        self,
        settings: Agent,
        layout: Layout,
        bfloat16: bool = False,
        torso: TorsoFactory | None = None,
    ) -> None:
        super().__init__()
        self.layout, self.uses_bfloat16 = layout, bfloat16
        if settings.augment and layout.main.kind != "image":
            raise BadInput(
                f"agent.augment shifts images, and this environment gives a {layout.main.kind}. "
                "Set agent.augment=false."
            )
        raw_pixels = torso is None and settings.network != "mlp"
        inputs = {
            name: Inputs(part, raw_pixels, settings.standardize_inputs)
            for name, part in layout.inputs.items()
        }
        self.inputs: Any = NamedInputs(inputs) if len(inputs) > 1 else inputs.popitem()[1]
        self.torso = make_torso(settings, layout, torso).eval()
        blank = self.inputs(self.without_mask(upload_observation(layout.zeros(2), HOST)))
        self.feature_count = features = self._count_features(blank)
        *earlier, width = widths_after_torso(settings, layout)
        self.dense = nn.Sequential(*dense_layers(features, earlier))
        features = earlier[-1] if earlier else features
        normalizes_all = settings.layer_norm == "all" and torso is None
        if normalizes_all:
            normalize_before_relus(nn.Sequential(self.torso, self.dense), blank)

        dense = partial(NoisyDense, sigma=settings.noisy_sigma) if settings.noisy else Dense
        norm = nn.LayerNorm if settings.layer_norm else nn.Identity
        both = 2 * width if settings.dueling else width  # one product serves the two streams
        self.head = make_head(settings, features)
        self.feature_norm = nn.Identity() if normalizes_all else norm(features)
        self.hidden = dense(features, both)
        self.hidden_norm = norm(both)
        self.activation = nn.ReLU(inplace=True)
        self.output = dense(width, layout.actions * self.head.outputs)
        self.value = dense(width, self.head.outputs) if settings.dueling else None
        is_fitted = settings.reward_unit == "auto"
        unit = 1.0 if settings.reward_unit == "auto" else settings.reward_unit
        self.register_buffer("reward_unit", torch.tensor(unit), persistent=is_fitted)
        is_normalized = settings.normalize_targets and settings.head != "c51"
        self.normalizer = TargetNormalizer(unit, is_fitted) if is_normalized else None
        if torso is None:  # a user's may `view` its features, which channels-last forbids
            self.torso.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.eval()
        self._has_own_torso = torso is not None
        self._layers = list(self.modules())[1:]

    @torch.no_grad()
    def _count_features(self, blank: Any) -> int:
        features = self.torso(blank)
        if features.ndim != 2 or len(features) != 2:
            raise BadInput(
                f"agent.network should return [batch, features], and gave {list(features.shape)} "
                "for a batch of 2."
            )
        return int(features.shape[1])

    def forward(self, observation: Observation, deterministic: bool = False) -> Values:
        features = self.features(observation, deterministic)
        return self.values(features, self._mask(observation), deterministic)

    def without_mask(self, observation: Observation) -> Any:
        """What the torso reads: the only input, or a dict that holds several."""
        if isinstance(observation, dict) and len(self.layout.inputs) == 1:
            return observation[next(iter(self.layout.inputs))]
        return observation

    def _mask(self, observation: Observation) -> Tensor | None:
        return observation[MASK] if isinstance(observation, dict) and self.layout.masked else None

    def features(self, observation: Observation, deterministic: bool = False) -> Tensor:
        """The torso's output: `[batch, features]`."""
        dtype = torch.bfloat16 if self.uses_bfloat16 and not deterministic else torch.float32
        with self._autocast(deterministic):
            return self.torso(self.inputs(self.without_mask(observation), dtype)).float()

    def values(
        self, features: Tensor, mask: Tensor | None = None, deterministic: bool = False
    ) -> Values:
        sample = not deterministic
        with self._autocast(deterministic):
            features, fractions = self.head.embed(self.feature_norm(self.dense(features)), sample)
            hidden = self.activation(self.hidden_norm(self.hidden(features, sample)))
        outputs = self.outputs(hidden.float(), sample)
        if self.normalizer is not None:
            outputs = self.normalizer.restore(outputs)
        return Values(*self.head.read(outputs, fractions), mask)

    def _autocast(self, deterministic: bool) -> AbstractContextManager:
        if deterministic or not self.uses_bfloat16:
            return nullcontext()
        # Cached casts would outlive a CUDA graph's capture.
        return torch.autocast(self.hidden.weight.device.type, torch.bfloat16, cache_enabled=False)

    def learning_pass(self, observation: Observation) -> tuple[Values, Tensor]:
        """Values and features. Only here are dropout, running statistics and the like active."""
        self.set_mode(training=True)
        try:
            features = self.features(observation)
            return self.values(features, self._mask(observation)), features
        finally:
            self.set_mode(training=False)

    def set_mode(self, training: bool) -> None:
        for layer in (self, *self._layers):  # `train` is slow beside a small update
            vars(layer)["training"] = training
        if self._has_own_torso:  # which may have a `train` of its own
            self.torso.train(training)

    def outputs(self, hidden: Tensor, noise: bool) -> Tensor:
        """`[..., actions, outputs]`. Dueling: Q = V + A − mean A (Wang et al. 2016)."""
        shape = (self.layout.actions, -1)
        if self.value is None:
            return self.output(hidden, noise).unflatten(-1, shape)
        for_advantage, for_value = hidden.chunk(2, -1)
        advantage = self.output(for_advantage, noise).unflatten(-1, shape)
        value = self.value(for_value, noise).unsqueeze(-2)
        return value + advantage - advantage.mean(-2, keepdim=True)

    def set_reward_unit(self, unit: float) -> None:
        """Once, before any reward is learnt from. The network then starts alike in any unit."""
        self.reward_unit.fill_(unit)
        if self.normalizer is not None:
            self.normalizer.multiply(unit)

    def output_layers(self) -> list[Dense]:
        return [layer for layer in (self.output, self.value) if layer is not None]

    @torch.no_grad()
    def q_values(self, observation: Observation) -> Tensor:
        """The deterministic Q: `[batch, actions]`."""
        return self.forward(observation, deterministic=True).q
