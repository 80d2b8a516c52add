import gymnasium
import pytest

import tabular

tabular.register_envs()


class Recorder(gymnasium.Wrapper):
    """Hides the model, so a learner must step the environment, and keeps every episode."""

    def __init__(self, env):
        super().__init__(tabular.MDPEnv(env) if isinstance(env, tabular.MDP) else env)
        self.episodes = []

    def reset(self, **arguments):
        self.state, info = self.env.reset(**arguments)
        self.episodes.append([])
        return self.state, info

    def step(self, action):
        result = self.env.step(action)
        self.episodes[-1].append((self.state, action, result[1], result[0]))
        self.state = result[0]
        return result


@pytest.fixture(scope="session")
def recorded():
    return Recorder
