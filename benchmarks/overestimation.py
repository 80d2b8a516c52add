"""DQN overestimates where rewards are noisy, and Double DQN less so. Ten seeds of each.

Every action in every state pays noise of mean 0, so every true value is 0.
"""

import gymnasium
import numpy as np
from harness import UNSCALED, build

STATES, ACTIONS, STEPS = 8, 8, 8_000


class Casino(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(STATES)
    action_space = gymnasium.spaces.Discrete(ACTIONS)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return int(self.np_random.integers(STATES)), self.np_random.normal(), False, False, {}


gymnasium.register("Casino-v0", Casino, max_episode_steps=50)
SETTINGS = "env=Casino-v0 agent.gamma=0.9 agent.epsilon.end=1 agent.batch_size=32 agent.hidden=64"
SETTINGS += f" {UNSCALED}"


def value(agent, seed):
    with build(f"agent={agent}", f"seed={seed}", *SETTINGS.split()) as learner:
        for event in learner:
            if event.step >= STEPS:
                break
        return learner.policy.q_values(range(STATES)).max(1).mean()


found = {agent: np.array([value(agent, seed) for seed in range(10)]) for agent in ("dqn", "double")}
for agent, values in found.items():
    error = values.std(ddof=1) / len(values) ** 0.5
    print(f"{agent}: max Q is {values.mean():.2f} ± {error:.2f} above the truth")
print(f"Double DQN is lower on {(found['double'] < found['dqn']).sum()} of 10 seeds.")
