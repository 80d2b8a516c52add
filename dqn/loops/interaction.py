"""The loop: act, learn, store. It knows no algorithm, and nothing of files or terminals."""

from dqn.agent.base import DeepAgent
from dqn.envs.vector import Episode, Step, VectorEnv


def step(agent: DeepAgent, envs: VectorEnv) -> tuple[Step, list[Episode]]:
    """One step of every environment, and the updates due. Also gives the episodes that ended."""
    observation = envs.observation
    actions = agent.act(observation)
    envs.send(actions)
    agent.learn()  # while the emulators run
    result, finished = envs.recv()
    result.check_finite(f"at step {agent.steps + envs.count:,}")
    agent.observe(observation, actions, result)
    return result, finished
