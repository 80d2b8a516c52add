"""The same work in each library. Each trains for ever, and calls `tick(steps, updates)` as it goes.

The libraries are imported late, so that each process loads only its own.
"""

import time
from importlib import import_module
from typing import NamedTuple

WARM_UP, EPSILON, ENVS, CAPACITY, SYNC = 800, 0.01, 16, 100_000, 8_000


class Work(NamedTuple):
    env: str
    batch: int = 32
    every: int = 4  # steps between updates
    hidden: int = 512
    agent: str = "dqn"

    @property
    def rainbow(self):
        return self.agent == "rainbow"

    @property
    def atari(self):
        return self.env != "CartPole-v1"


def dqn_lab(work, tick, defaults=False):
    """Without `defaults`, it does only what SBX does: float32, and no scaling or clipping."""
    import dqn

    agent = {
        "learning_starts": WARM_UP,
        "epsilon.steps": 0,
        "epsilon.end": 0 if work.rainbow else EPSILON,
        "batch_size": work.batch,
        "train_every": work.every,
        "hidden": work.hidden,
        "target_sync": SYNC,
        "replay.capacity": CAPACITY,
    }
    overrides = [f"agent.{key}={value}" for key, value in agent.items()]
    overrides += ["steps=1e12"] if defaults else ["steps=1e12", "precision=float32"]
    if not (defaults or work.atari):
        overrides += ["agent.standardize_inputs=false", "agent.normalize_targets=false"]
        overrides += ["agent.grad_clip=null"]
    with dqn.build(work.agent, work.env, overrides=overrides) as training:
        for event in training:
            tick(event.step, training.updates)


def stable_baselines3(work, tick, envs=1, package="stable_baselines3"):
    """Or `sbx`, its JAX version, which makes a step's several updates in one call."""
    import ale_py  # noqa: F401 (registers the games)
    from stable_baselines3.common.env_util import make_atari_env, make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack

    if work.atari:
        policy, more = "CnnPolicy", {}
        env = VecFrameStack(make_atari_env(f"{work.env}NoFrameskip-v4", envs, seed=0), 4)
    else:
        policy, more = "MlpPolicy", {"net_arch": [work.hidden] * 2}
        env = make_vec_env(work.env, envs, seed=0)
    model = import_module(package).DQN(
        policy,
        env,
        policy_kwargs=more,
        buffer_size=CAPACITY,
        learning_starts=WARM_UP,
        batch_size=work.batch,
        train_freq=max(work.every // envs, 1),
        gradient_steps=max(envs // work.every, 1),
        target_update_interval=SYNC,
        exploration_initial_eps=EPSILON,
        exploration_final_eps=EPSILON,
        seed=0,
    )
    model.learn(10**12, lambda *_: tick(model.num_timesteps, model._n_updates) or True)


class Timed(Exception):
    """Ends a peer's endless training."""


def steps_per_second(work, envs, seconds):
    """Of Stable-Baselines3, once it has begun to learn."""
    import torch

    start = None

    def tick(steps, updates):
        nonlocal start
        if start is None and updates >= 16:
            start = steps, time.perf_counter()
        if start and time.perf_counter() - start[1] > seconds:
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            raise Timed((steps - start[0]) / (time.perf_counter() - start[1]))

    try:
        stable_baselines3(work, tick, envs)
    except Timed as timed:
        return timed.args[0]


def tianshou(work, tick):
    """Its Atari examples' network, buffer and EnvPool, without its trainer's logs and tests."""
    import envpool
    import torch
    from tianshou.algorithm import DQN, RainbowDQN
    from tianshou.algorithm.modelfree.c51 import C51Policy
    from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
    from tianshou.algorithm.optim import AdamOptimizerFactory
    from tianshou.data import Collector, PrioritizedVectorReplayBuffer, VectorReplayBuffer
    from tianshou.env.atari.atari_network import DQNet, RainbowNet
    from tianshou.utils.net.common import Net
    from tianshou.utils.torch_utils import policy_within_training_step

    torch.manual_seed(0)
    name = f"{work.env}-v5" if work.atari else work.env
    envs = envpool.make_gymnasium(name, num_envs=ENVS, seed=0)
    actions = int(envs.action_space.n)
    shapes = {"c": 4, "h": 84, "w": 84, "action_shape": [actions]}
    frames = {"ignore_obs_next": True, "save_only_last_obs": True, "stack_num": 4}
    common = {"optim": AdamOptimizerFactory(lr=6.25e-5), "target_update_freq": SYNC // work.every}
    if work.rainbow:
        policy = C51Policy(RainbowNet(**shapes), envs.action_space)
        agent = RainbowDQN(policy=policy, n_step_return_horizon=3, **common)
        replay = PrioritizedVectorReplayBuffer(CAPACITY, ENVS, alpha=0.5, beta=0.4, **frames)
    else:
        mlp = {"state_shape": 4, "action_shape": actions, "hidden_sizes": [work.hidden] * 2}
        model = DQNet(**shapes) if work.atari else Net(**mlp)
        policy = DiscreteQLearningPolicy(
            model=model, action_space=envs.action_space, eps_training=EPSILON
        )
        agent = DQN(policy=policy, is_double=False, **common)
        replay = VectorReplayBuffer(CAPACITY, ENVS, **(frames if work.atari else {}))
    agent.to("cuda" if torch.cuda.is_available() else "cpu")
    collector, updates = Collector(agent, envs, replay, exploration_noise=True), 0
    collector.reset()
    with policy_within_training_step(policy):
        collector.collect(n_step=WARM_UP, random=True)
        while True:
            tick(collector.collect_step, updates)
            collector.collect(n_step=ENVS)
            for _ in range(ENVS // work.every):
                agent.update(replay, work.batch)
                updates += 1
