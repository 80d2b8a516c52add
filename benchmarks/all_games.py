"""Every game of ale-py's vector environment starts and makes an update, under both protocols."""

import math

from harness import build, settle

from dqn.envs.games import roms

SHORT = ("num_envs=1", "agent.learning_starts=32", "agent.batch_size=4")

for game in roms():
    for protocol in ("sticky", "classic"):
        with build(f"env={game}", f"atari.protocol={protocol}", *SHORT) as agent:
            settle(agent, updates=1)
            loss = agent.metrics()["train/loss"]
        assert math.isfinite(loss), game
    print(game, flush=True)
print(f"All {len(roms())} games made an update under both protocols.")
