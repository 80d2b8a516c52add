"""Any Gymnasium environment with discrete actions, stepped in this process."""

from collections.abc import Callable

import gymnasium
import numpy as np

from dqn.envs.observations import Encoder
from dqn.envs.spaces import discrete_actions
from dqn.envs.vector import Step, VectorEnv
from dqn.errors import BadInput


class GymEnvs(VectorEnv):
    reseed_after = 1_000

    def __init__(
        self,
        make_env: Callable[[], gymnasium.Env],
        make_encoder: Callable[[gymnasium.Space, int], Encoder],
        count: int,
        seed: np.random.SeedSequence,
    ) -> None:
        super().__init__(count, seed)
        first = make_env()
        self.observation_space = first.observation_space
        self.action_space = discrete_actions(first.action_space)
        self._first_action = int(self.action_space.start)
        self.layout, self._encode = make_encoder(self.observation_space, int(self.action_space.n))
        self.envs = [first, *(make_env() for _ in range(count - 1))]
        if len({id(env.unwrapped) for env in self.envs}) < count:
            raise BadInput("env must make a new environment each time that it is called.")

    def _empty(self, count: int) -> np.ndarray:
        return np.empty((count, *self.layout.shape), self.layout.dtype)

    def _reset(self, envs: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        observation = self._empty(len(envs))
        for row, (env, seed) in enumerate(zip(envs, seeds, strict=True)):
            observation[row] = self._encode(self.envs[env].reset(seed=int(seed))[0])
        return observation

    def _send(self, actions: np.ndarray) -> None:
        self._actions = actions.tolist()

    def _recv(self) -> Step:
        step = self._blank_step()
        for env, action in enumerate(self._actions):
            self._step(env, action, step)
        return step

    def _blank_step(self) -> Step:
        observation, final = self._empty(self.count), self._empty(self.count)
        terminal, ended = np.zeros((2, self.count), bool)
        return Step(observation, np.zeros(self.count), terminal, ended, final)

    def _step(self, env: int, action: int, into: Step) -> None:
        game = self.envs[env]
        observation, into.reward[env], terminal, cut, _ = game.step(action + self._first_action)
        if terminal or cut:
            into.terminal[env], into.ended[env] = terminal, True
            into.final[env] = self._encode(observation)
            observation, _ = game.reset()
        into.observation[env] = self._encode(observation)

    def _replay(self, seeds: np.ndarray, histories: list[list[int]]) -> tuple[np.ndarray, ...]:
        step = self._blank_step()
        step.observation[:] = self._reset(np.arange(self.count), seeds)
        scores = np.zeros(self.count)
        for env, history in enumerate(histories):
            for action in history:
                step.ended[env] = False
                self._step(env, action, step)
                scores[env] = 0 if step.ended[env] else scores[env] + step.reward[env]
        return step.observation, scores

    def close(self) -> None:
        for env in self.envs:
            env.close()
