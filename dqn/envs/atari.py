"""Atari games on ale-py's native vector environment, which emulates on its own threads."""

from typing import Any

import numpy as np
from ale_py.vector_env import AtariVectorEnv

from dqn import machine
from dqn.envs.games import roms
from dqn.envs.spaces import Interface
from dqn.envs.vector import Step, VectorEnv
from dqn.errors import BadInput
from dqn.layout import Layout, Part

FRAME_SKIP = 4
STACK = 4
MAX_NOOPS = 30
OPTIONS = {"full_action_space": False, "max_num_frames_per_episode": 108_000}


def rules(protocol: str) -> dict[str, Any]:
    """ale-py's arguments that decide how a game plays. Most of its defaults are not these."""
    return {
        "frameskip": FRAME_SKIP,
        "repeat_action_probability": 0.0 if protocol == "classic" else 0.25,
        "noop_max": MAX_NOOPS if protocol == "classic" else 0,
        "use_fire_reset": False,
        "reward_clipping": False,  # scores are raw; the trainer clips what it learns from
        "episodic_life": False,  # would restart the whole game on a lost life
    }


class AtariEnvs(VectorEnv):
    reseed_after = 10_000  # a seeded reset reloads the ROM, which costs as much as 250 steps

    def __init__(
        self,
        game: str,
        count: int,
        seed: np.random.SeedSequence,
        protocol: str = "sticky",
        frame_size: int = 84,
        threads: int = 1,
        options: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(count, seed)
        options = _checked(OPTIONS | (options or {}))
        self._classic = protocol == "classic"
        self.threads = min(threads, count)
        with machine.patient_threads():
            self.ale = AtariVectorEnv(
                roms()[game],
                count,
                num_threads=self.threads,
                autoreset_mode="SameStep",
                stack_num=STACK,
                img_height=frame_size,
                img_width=frame_size,
                **rules(protocol),
                **options,
            )
        self.interface = Interface(self.ale.single_observation_space, self.ale.single_action_space)
        actions = len(self.ale.ale.get_action_set())
        shape = (STACK, frame_size, frame_size)
        self.layout = Layout.single(Part("image", shape, "uint8", STACK, scale=1 / 255), actions)
        self.lives = np.zeros(count, np.int32)
        self._started = False

    def preview(self) -> None:
        self.observation = np.asarray(self.ale.reset()[0])  # without a seed, no ROM is reloaded
        self._started = True

    def _reset(self, envs: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        if not self._started and len(envs) < self.count:
            self.ale.reset()  # ale-py allows a partial reset only after a full one
        self._started = True
        mask = np.isin(np.arange(self.count), envs)
        observation, info = self.ale.reset(seed=seeds, options={"reset_mask": mask})
        self.lives[envs] = info["lives"][envs]
        return np.asarray(observation)[envs]

    def _send(self, actions: np.ndarray) -> None:
        self.ale.send(np.maximum(actions, 0))  # emulators cannot stand idle

    def _recv(self) -> Step:
        observation, reward, terminal, truncated, info = self.ale.recv()
        ended = terminal | truncated
        if self._classic:  # where a game ended, `lives` is already the next game's
            terminal = terminal | ((info["lives"] < self.lives) & ~ended)
        self.lives = info["lives"]
        final = info.get("final_obs", observation)
        return Step(observation, reward.astype(np.float64), terminal, ended, final, [])

    def _replay(self, seeds: np.ndarray, histories: list[list[int]]) -> tuple[np.ndarray, ...]:
        # All environments step together, so each is reset just in time to finish with the rest.
        longest = max(map(len, histories))
        starts = np.array([longest - len(history) for history in histories])
        actions = np.zeros((longest, self.count), np.int64)
        for env, history in enumerate(histories):
            actions[starts[env] :, env] = history
        observation = self.layout.zeros(self.count)
        scores, totals = np.zeros((2, self.count))
        for time in range(longest + 1):
            if len(due := (starts == time).nonzero()[0]):
                observation[due] = self._reset(due, seeds[due])
                scores[due] = totals[due] = 0
            if time < longest:
                self._send(actions[time])
                step = self._recv()
                observation, scores = step.observation, scores + step.reward
                totals, scores = totals + scores * step.ended, scores * ~step.ended
        return observation, scores, totals

    def close(self) -> None:
        self.ale.close()


def _checked(options: dict[str, Any]) -> dict[str, Any]:
    if unknown := options.keys() - OPTIONS.keys():
        raise BadInput(
            f"env_kwargs.{min(unknown)} does not apply to Atari games. They take "
            f"{' and '.join(OPTIONS)}; atari.protocol sets the rest."
        )
    frames, full = options["max_num_frames_per_episode"], options["full_action_space"]
    if not isinstance(full, bool):
        raise BadInput(f"env_kwargs.full_action_space={full}: should be true or false.")
    if not isinstance(frames, int | float) or not MAX_NOOPS < frames < 2**31 or frames % 1:
        raise BadInput(
            f"env_kwargs.max_num_frames_per_episode={frames}: should be a whole number above "
            f"{MAX_NOOPS} and below 2³¹."
        )
    return options | {"max_num_frames_per_episode": int(frames)}
