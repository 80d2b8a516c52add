"""The suite's tasks, with the score that solves each, and the rules that some are measured by."""

import sys
from collections.abc import Callable
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from harness import ROOT

sys.path.insert(0, str(ROOT / "tests" / "support"))

import tasks


def cartpole(reward=1.0, units=(1.0, 1.0, 1.0, 1.0)):
    """CartPole with its reward and each of its inputs multiplied by a constant."""
    env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda r: r * reward)
    space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float32)
    return gym.wrappers.TransformObservation(env, lambda o: o * np.float32(units), space)


def minatar(game):
    import minatar.gym

    if f"MinAtar/{game}-v0" not in gym.registry:
        minatar.gym.register_envs()
    return gym.make(f"MinAtar/{game}-v0")


def buy_low_sell_high(observation):
    return 2 if observation[0] < 3000 else 0


def order_up_to(level):
    """The legal order that brings the stock, with what is on its way, nearest to `level`."""

    def rule(observation):
        after = observation["stock"][0] + observation["pipeline"].sum() + tasks.Inventory.ORDERS
        return np.where(observation["action_mask"], abs(after - level), np.inf).argmin()

    return rule


class Task(NamedTuple):
    keys: str
    target: float
    steps: int = 100_000
    seeds: range = range(110, 120)  # the recipe was tuned on others
    unit: float = 1.0  # the score is divided by this
    # With rules, the score is a percentage of the best rule's, on the same starts.
    rules: tuple[Callable, ...] = ()


CARTPOLE, MINATAR = "env=suite_tasks:cartpole env_kwargs.", "env=suite_tasks:minatar env_kwargs."
MINIGRID = "observation_keys=[image,direction] env=minigrid:MiniGrid-"
THREE = range(100, 103)
ORDER_UP_TO = tuple(map(order_up_to, range(150, 300, 10)))
TABLE = {
    "CartPole": Task("env=CartPole-v1", 475),
    "CartPole-small": Task(f"{CARTPOLE}reward=0.001", 475, unit=0.001),
    "CartPole-large": Task(f"{CARTPOLE}reward=1000", 475, unit=1000),
    "CartPole-units": Task(f"{CARTPOLE}units=[1000,0.1,0.001,10]", 475),
    "Acrobot": Task("env=Acrobot-v1", -85),
    "MountainCar": Task("env=MountainCar-v0", -110),
    "LunarLander": Task("env=LunarLander-v3", 200),
    "Taxi": Task("env=Taxi-v4", 7, 200_000),
    "Seek": Task("env=tasks:Seek", 0.95),
    "Cards": Task("env=tasks:Cards", 95, rules=(np.argmax,)),
    "Corridor": Task("env=tasks:Corridor", 0.95 * 100.15),
    "Trading": Task("env=tasks:Trading", 90, rules=(buy_low_sell_high,)),
    "Inventory": Task("env=tasks:Inventory", 100, rules=ORDER_UP_TO),
    **{
        f"Quadrant-{form}": Task(f"env=tasks:Quadrant env_kwargs.form={form}", 9.5, 10_000, THREE)
        for form in ("bytes", "unit", "float255")
    },
    "Empty": Task(f"{MINIGRID}Empty-8x8-v0", 0.9, 200_000, THREE),
    "DoorKey": Task(f"{MINIGRID}DoorKey-5x5-v0", 0.9, 200_000, THREE),
    "Breakout": Task(f"{MINATAR}game=Breakout", 10, 500_000, THREE),
    "SpaceInvaders": Task(f"{MINATAR}game=SpaceInvaders", 44, 500_000, THREE),
}
TASKS = TABLE | {  # these are for ablations
    "Cliff": Task("env=CliffWalking-v1 eval.max_steps=200", -13, 30_000),
    "MountainCar-short": TABLE["MountainCar"]._replace(steps=50_000),
    "Trading-short": TABLE["Trading"]._replace(steps=30_000),
    "FrozenLake": Task("env=FrozenLake8x8-v1 env_kwargs.is_slippery=false", 1, 60_000),
}


def share_of_best_rule(task, policy, episodes=100):
    env = getattr(tasks, task.keys.partition(":")[2])()

    def score(act):
        total = 0.0
        for start in range(episodes):
            observation, ended = env.reset(seed=start)[0], False
            while not ended:
                observation, reward, *ends, _ = env.step(int(act(observation)))
                total, ended = total + reward, any(ends)
        return total

    def learnt(observation):
        masks = getattr(env, "action_masks", lambda: None)
        return policy.act(observation, mask=masks())

    return 100 * score(learnt) / max(map(score, task.rules))
