"""Every switch of the family, and a run small enough to try each pair."""

from itertools import combinations

SWITCHES = [
    "agent.double=true",
    "agent.dueling=true",
    "agent.n_step=2",
    "agent.replay.prioritized=true",
    "agent.noisy=true",
    "agent.munchausen=true",
    "agent.head=c51",
    "agent.head=qr",
    "agent.head=iqn",
    "agent.target=sarsa",
    "agent.target=monte_carlo",
    "agent.normalize_targets=false",
    "agent.layer_norm=false",
]
MEANINGLESS = [
    ("agent.double=true", "agent.target=sarsa"),
    ("agent.double=true", "agent.target=monte_carlo"),
    ("agent.munchausen=true", "agent.target=sarsa"),
    ("agent.munchausen=true", "agent.target=monte_carlo"),
    ("agent.n_step=2", "agent.target=monte_carlo"),
]
PAIRS = [
    f"{a} {b}"
    for a, b in combinations(SWITCHES, 2)
    if a.split("=")[0] != b.split("=")[0] and (a, b) not in MEANINGLESS
]
TINY = (
    "num_envs=2 agent.hidden=8 agent.batch_size=4 agent.train_every=4 agent.learning_starts=16 "
    "agent.target_sync=8 agent.replay.capacity=24 agent.monte_carlo_steps=5 agent.epsilon.steps=8 "
    "eval.episodes=1 eval.max_steps=5 log.clip_frames=0"
)
TINY_PQN = (
    "agent=pqn num_envs=2 agent.hidden=8 agent.batch_size=4 agent.rollout_steps=4 agent.epochs=2 "
    "agent.epsilon.steps=30 agent.epsilon.end=0.3 agent.lr=0.01 eval.episodes=1 eval.max_steps=5 "
    "log.clip_frames=0"
)
