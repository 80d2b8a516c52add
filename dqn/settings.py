"""The schema of the configuration. The defaults are in `configs/`, and only there."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field
from pydantic.dataclasses import dataclass

STRICT = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)
NETWORKS = ("auto", "nature", "dqn2013", "efficient", "impala", "grid", "mlp")
LOSSES = ("mse", "huber")
TARGETS = ("bellman", "sarsa", "monte_carlo")
EXPLORATIONS = ("epsilon_greedy", "ez_greedy", "boltzmann")
# What users can replace with their own code: keys of `agent`, each with its PART_kwargs.
PARTS = ("network", "loss", "target", "auxiliary", "exploration")


def _builtin_or_own(names: tuple[str, ...]) -> AfterValidator:
    def check(value: str) -> str:
        if value not in names and ":" not in value:
            builtin = f"one of {', '.join(names)}, or " if names else ""
            raise ValueError(f"should be {builtin}your own as module:name")
        return value

    return AfterValidator(check)


def _device(value: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", value):
        raise ValueError("should be auto, cpu, cuda or cuda:N")
    return value


def _directory_name(value: str) -> str:
    if value in ("", ".", "..") or re.search(r"[/\\\x00-\x1f]", value):
        raise ValueError("should be a directory's name, without a slash; run_dir takes a path")
    return value


Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Steps = Annotated[int, Field(ge=0, le=10**15)]
Period = Annotated[int, Field(ge=1, le=10**15)]
Count = Annotated[int, Field(ge=1, le=1024)]
Size = Annotated[int, Field(ge=1, le=16_384)]
Auto = Literal["auto"]


@dataclass(frozen=True, config=STRICT)
class Epsilon:
    start: Fraction
    """Probability of a random action until learning starts."""
    end: Fraction
    """Its final value."""
    steps: Steps
    """Length of the linear decay, from the start of learning; see `agent.wait_for_reward`."""


@dataclass(frozen=True, config=STRICT)
class RateDecay:
    to: Fraction
    """The learning rate falls linearly to this share of `agent.lr`; 1 keeps it constant."""
    steps: Steps | Auto
    """Length of that decay, which starts with ε's. `auto`: 90,000, or 450,000 for images, which
    take longer to learn from."""


@dataclass(frozen=True, config=STRICT)
class Replay:
    capacity: Period | None
    """Transitions kept, over all environments; `null` with rollouts."""
    store: Literal["auto", "raw", "lz4"]
    """Frames lie `raw` on the device or as `lz4` in host memory. `auto`: raw for vectors
    and small grids, for a replay under 400 MB and a sixteenth of the memory, and for images on a
    GPU with room."""
    prioritized: bool
    """Sample transitions by their last error."""
    alpha: Fraction
    """Exponent of the priorities."""
    beta: Fraction
    """First exponent of the importance weights; it rises linearly to 1."""
    beta_steps: Steps
    """Length of that rise, from the start of learning."""


@dataclass(frozen=True, config=STRICT)
class Agent:
    name: str
    """A label, for directories and reports."""
    gamma: Fraction
    """Discount per step."""
    lr: Positive
    """Learning rate."""
    lr_decay: RateDecay
    optimizer: Literal["adam", "radam", "muon", "rmsprop"]
    """`radam` is Adam with a rate that rises at first. `muon` orthogonalises the steps of
    convolutions, and is Adam for the other weights. `rmsprop` is the Nature paper's centred form,
    with decay 0.95."""
    optimizer_eps: Positive
    """Added to the optimiser's denominator: outside the root for Adam, inside for RMSProp."""
    weight_decay: NonNegative
    """Each update shrinks the weights by this share of the learning rate, as AdamW does."""
    grad_clip: Positive | None
    """Largest norm of the gradient; `null` leaves it unclipped."""
    batch_size: Size
    """Transitions in an update."""
    train_every: Period | Annotated[float, Field(ge=0.001, le=10**15)] | None
    """Steps between updates; 0.5 makes two updates for each step. `null` with rollouts."""
    learning_starts: Steps
    """Steps collected before the first update."""
    target_sync: Steps
    """Steps between copies to the target network; 0 bootstraps from the online network."""
    tau: Annotated[float, Field(gt=0, le=1)] | None
    """After each update, the target network moves this share of the way to the online one. That
    replaces the copies of `agent.target_sync`."""
    exploration: Annotated[str, _builtin_or_own(EXPLORATIONS)]
    """How training chooses actions: `epsilon_greedy`, `ez_greedy`, `boltzmann` or
    `module:name`."""
    exploration_kwargs: dict[str, Any]
    """Its arguments. `ez_greedy` takes `longest`, and `boltzmann` takes `temperature`."""
    epsilon: Epsilon
    wait_for_reward: bool
    """ε and the learning rate do not begin to fall before the first reward that is not 0."""
    replay: Replay
    rollout_steps: Annotated[int, Field(ge=0, le=16_384)]
    """Learn from rollouts of so many steps in each environment, as `agent=pqn` does; 0 learns from
    a replay."""
    epochs: Count
    """Passes over each rollout, in shuffled batches of at most `agent.batch_size`."""
    lam: Fraction
    """λ of a rollout's returns: 0 bootstraps after one step, and 1 only at the rollout's end."""
    augment: bool
    """Learn from images that are shifted and brightened at random, as DrQ does."""
    clip_rewards: bool
    """Learn from rewards clipped to [−1, 1]. Logged scores are always raw."""
    loss: Annotated[str, _builtin_or_own(LOSSES)]
    """The scalar head's loss: `mse`, `huber` or `module:function`."""
    loss_kwargs: dict[str, Any]
    """Its arguments. `huber` takes `delta`."""
    auxiliary: Annotated[str, _builtin_or_own(())] | None
    """`module:name` of a further loss, which is added to the TD loss."""
    auxiliary_kwargs: dict[str, Any]
    """Its arguments."""
    target: Annotated[str, _builtin_or_own(TARGETS)]
    """`bellman`, `sarsa`, `monte_carlo` or `module:function`."""
    target_kwargs: dict[str, Any]
    """Arguments of your own target rule."""
    monte_carlo_steps: Size
    """A Monte Carlo return bootstraps after this many steps, as at a time limit."""
    normalize_targets: bool
    """Learn targets divided by their running spread (Pop-Art). C51 ignores this."""
    reward_unit: Positive | Auto
    """The size of a typical reward. Pop-Art never divides by less, and priorities and Munchausen's
    τ and bound are in multiples of it. `auto`: the root mean square of the first rewards."""
    network: Annotated[str, _builtin_or_own(NETWORKS)]
    """`nature`, `dqn2013`, `efficient`, `impala`, `grid`, `mlp` or `module:Class`. `auto`:
    `nature` for images, `grid` for small ones, otherwise `mlp`."""
    max_grid_side: Annotated[int, Field(ge=0, le=16_384)]
    """An image with no longer side than this counts as small."""
    network_kwargs: dict[str, Any]
    """Arguments of your own network."""
    hidden: Size | Annotated[list[Size], Field(min_length=1, max_length=32)] | Auto
    """Widths of the dense hidden layers, as a list. One number makes two layers in `mlp`, and one
    after any other network. `auto`: the network's own."""
    layer_norm: bool | Literal["all"]
    """`true`: LayerNorm before and after the last hidden layer. `all`: before every ReLU of a
    built-in network; with your own it is `true`."""
    standardize_inputs: bool | Literal["running"]
    """`running`: centre and scale each input by its own statistics, over the whole run. `true`:
    subtract the warm-up's mean observation, and give all inputs one scale."""
    impala_width: Annotated[int, Field(ge=1, le=16)]
    """Multiplies Impala's channels."""
    spectral_norm: bool
    """Spectral normalisation of the convolutions in Impala's residual blocks."""
    warm_start: str | None
    """A run directory whose weights this run starts from."""
    weight_averaging: Fraction
    """Evaluate and save a moving average of the weights, over this share of the updates so far;
    0 uses the latest weights."""
    double: bool
    """The online network chooses the next action, and the target network values it."""
    dueling: bool
    """Separate streams for the state's value and the advantages."""
    n_step: Count
    """Rewards summed before bootstrapping."""
    cut_returns: bool
    """Bootstrap early where the next action was not greedy, as Watkins's Q(λ) does. Sarsa and
    Monte Carlo returns are never cut."""
    noisy: bool
    """Learned noise in the last two dense layers."""
    noisy_sigma: Positive
    """First scale of that noise, σ₀."""
    munchausen: bool
    """Soft targets, with the scaled log-policy added to the reward."""
    munchausen_alpha: Fraction
    """Weight of the log-policy, α."""
    munchausen_tau: Positive
    """Temperature of the policy, τ."""
    munchausen_clip: Annotated[float, Field(le=0)]
    """Lower bound of τ log π."""
    head: Literal["scalar", "c51", "qr", "iqn"]
    """What is predicted of the return: its mean, or its distribution in one of three forms."""
    atoms: Annotated[int, Field(ge=2, le=1024)]
    """Size of C51's support."""
    v_min: float | Auto
    """C51's lowest atom. `auto`: it follows the returns seen."""
    v_max: float | Auto
    """C51's highest atom, likewise."""
    quantiles: Count
    """QR's number of quantiles."""
    iqn_samples: Count
    """Quantile fractions that IQN draws in each pass."""
    kappa: NonNegative
    """Threshold of the quantile Huber loss; 0 is plain quantile regression."""

    @property
    def horizon(self) -> int:
        """The most rewards that a target sums before it bootstraps."""
        return self.monte_carlo_steps if self.target == "monte_carlo" else self.n_step

    @property
    def cuts_returns(self) -> bool:
        is_multi_step = self.n_step > 1 or self.rollout_steps > 0
        return self.cut_returns and is_multi_step and self.target != "sarsa"

    @property
    def has_target_network(self) -> bool:
        return self.target_sync > 0 or self.tau is not None

    def __post_init__(self) -> None:
        """Refuse combinations that have no meaning."""
        bellman, target = self.target == "bellman", f"agent.target={self.target}"
        automatic = (self.v_min == "auto", self.v_max == "auto")
        conflicts = self._rollout_conflicts() if self.rollout_steps else self._replay_conflicts()
        conflicts |= {
            f"agent.double changes the Bellman target's max, and {target} replaces that target": (
                self.double and not bellman
            ),
            f"agent.munchausen softens the Bellman target, and {target} replaces that target": (
                self.munchausen and not bellman
            ),
            "agent.double needs two networks, and agent.target_sync=0 leaves one": (
                self.double and not self.has_target_network
            ),
            f"agent.n_step={self.n_step} ends a return early, and {target} sums all of it": (
                self.n_step > 1 and self.target == "monte_carlo"
            ),
            f"agent.loss={self.loss} is for the scalar head, and agent.head={self.head} has its "
            "own loss: set agent.loss=mse": self.head != "scalar" and self.loss != "mse",
            f"agent.loss_kwargs are for the scalar head's loss, and agent.head={self.head} has "
            "its own": self.head != "scalar" and bool(self.loss_kwargs),
            "agent.auxiliary_kwargs need an agent.auxiliary": (
                self.auxiliary is None and bool(self.auxiliary_kwargs)
            ),
            "agent.v_min and agent.v_max must both be numbers, or both auto": (
                any(automatic) and not all(automatic)
            ),
            f"agent.v_min={self.v_min} must be below agent.v_max={self.v_max}": (
                not any(automatic) and float(self.v_min) >= float(self.v_max)
            ),
        }
        for reason, holds in conflicts.items():
            if holds:
                raise ValueError(reason)

    def _replay_conflicts(self) -> dict[str, bool]:
        only = "is for learning from rollouts, as agent=pqn does, and agent.rollout_steps is 0"
        return {
            f"agent.lam={self.lam} {only}": self.lam != 0,
            f"agent.epochs={self.epochs} {only}": self.epochs != 1,
            f"agent.train_every=null {only}": self.train_every is None,
            f"agent.replay.capacity=null {only}": self.replay.capacity is None,
        }

    def _rollout_conflicts(self) -> dict[str, bool]:
        replay = self.replay
        forgotten = "it keeps only the latest rollout, and learns from all of it"
        fixed = "its returns are computed once for each rollout, with no target network"
        reasons = [
            ("replay.capacity", replay.capacity, None, forgotten),
            ("replay.prioritized", replay.prioritized, False, forgotten),
            ("replay.store", replay.store, "auto", "a rollout lies raw on the device"),
            ("train_every", self.train_every, None, "agent.epochs sets how often it updates"),
            ("learning_starts", self.learning_starts, 0, "it learns from every rollout"),
            ("n_step", self.n_step, 1, "agent.lam sets how far its returns reach"),
            ("target_sync", self.target_sync, 0, fixed),
            ("tau", self.tau, None, fixed),
            ("double", self.double, False, fixed),
            ("head", self.head, "scalar", "its λ-returns mix means, not distributions"),
        ]
        return {
            f"agent.{key}={str(value).lower()} has no meaning for an agent that learns from "
            f"rollouts, as agent=pqn does: {reason}": value != neutral
            for key, value, neutral, reason in reasons
        } | {
            "agent.target=monte_carlo needs a replay. With rollouts, agent.lam=1 is the nearest": (
                self.target == "monte_carlo"
            )
        }


@dataclass(frozen=True, config=STRICT)
class Atari:
    protocol: Literal["auto", "sticky", "classic"]
    """`auto`: `classic` for a v4 id, otherwise `sticky`."""
    frame_size: Annotated[int, Field(ge=8, le=160)]
    """Side of the grey, square frames, in pixels."""


@dataclass(frozen=True, config=STRICT)
class Evaluation:
    every: Steps
    """Steps between evaluations; 0 evaluates only at the end."""
    episodes: Annotated[int, Field(ge=0, le=10**6)]
    """Episodes in an evaluation; 0 turns evaluation off."""
    epsilon: Fraction
    """Probability of a random action."""
    max_steps: Period
    """An evaluation episode is cut off after this many steps."""
    stop_at: float | None
    """The run finishes once an evaluation reaches this score."""


@dataclass(frozen=True, config=STRICT)
class Checkpoint:
    minutes: Positive
    """Minutes between saves of the full state."""
    every: Steps
    """Steps between further saves; 0 for none."""


@dataclass(frozen=True, config=STRICT)
class Log:
    every: Period
    """Steps between points in TensorBoard."""
    clip_frames: Annotated[int, Field(ge=0, le=2000)]
    """Frames in each evaluation's clip in TensorBoard; 0 for none."""


@dataclass(frozen=True, config=STRICT)
class Config:
    env: str
    """An Atari game, a Gymnasium id, `module:Id-v0` or `module:function`."""
    env_kwargs: dict[str, Any]
    """Arguments for `gymnasium.make`."""
    action_mask: bool | Auto
    """Obey the environment's action mask. `auto`: if it has one, unless its transition table makes
    every action legal."""
    observation_keys: Annotated[list[str], Field(min_length=1)] | None
    """The parts of a Dict or Tuple observation to use; `null` for all. `a.b` is a part of `a`."""
    frame_stack: Annotated[int, Field(ge=1, le=64)]
    """How many of the latest observations the network sees, outside Atari."""
    image_channels: Literal["auto", "first", "last", "shorter"]
    """Where an image's channels lie. `auto`: beside two equal sides, or else at the shorter end."""
    max_image_side: Size
    """Larger images outside Atari are shrunk by a whole factor until they fit."""
    atari: Atari
    steps: Period
    """Agent steps over all environments, rounded up to a multiple of `num_envs`."""
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    """Seeds every random stream."""
    num_envs: Count
    """Environments stepped together."""
    env_workers: Annotated[int, Field(ge=0, le=1024)]
    """Processes that step the environments, outside Atari; 0 is the training process."""
    env_worker_timeout: Annotated[float, Field(gt=0, le=10**6)]
    """Seconds after which a worker that has not made, reset or stepped its environments is hung."""
    device: Annotated[str, AfterValidator(_device)]
    """`cpu`, `cuda` or `cuda:N`. `auto`: CUDA if there is one."""
    threads: Count | Auto
    """`auto`: the cores this process may use; a small network learns on fewer, and leaves the rest
    to the emulators. Two [lanes](architecture.md#two-lanes) get half each, rounded down."""
    precision: Literal["auto", "float32", "bfloat16"]
    """Of the network's body. `auto`: on a processor with AVX-512 BF16, bfloat16 for built-in
    convolutions and for a scaled MLP of about 256×256 or more; likewise for Impala on a GPU.
    Otherwise float32, with PyTorch's own settings for TF32 on a GPU. `float32` turns TF32 off."""
    capture: bool
    """Use the shortcuts, such as CUDA graphs. `false` runs the plain Python every time, as a
    debugger needs."""
    name: Annotated[str, AfterValidator(_directory_name)] | None
    """Runs go under `runs/NAME/`."""
    run_dir: str | None
    """The run's directory, or the parent of a sweep's. `null`: a new one under `runs/`."""
    eval: Evaluation
    checkpoint: Checkpoint
    log: Log
    agent: Any
    """`Agent`, or `tabular.Settings` where it has an `algorithm`."""

    @property
    def is_tabular(self) -> bool:
        return not isinstance(self.agent, Agent)
