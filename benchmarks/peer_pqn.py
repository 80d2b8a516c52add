"""PQN in dqn-lab, and as a plain PyTorch loop with the network and settings of CleanRL's scripts.

Like those, the loop uses EnvPool for Atari and Gymnasium's vector environment elsewhere.
Both call `tick` after each rollout's updates.
"""

from peer_systems import EPSILON

ROLLOUT, BATCHES, EPOCHS, GAMMA, LAMBDA = 128, 4, 4, 0.99, 0.65


def dqn_lab(work, tick, defaults=False):
    """Without `defaults`, it does only what the plain loop does: float32, and no scaling."""
    import dqn

    keys = ["steps=1e12", "agent.epsilon.steps=0", f"agent.epsilon.end={EPSILON}"]
    if not work.atari:
        keys += ["agent.hidden=[120,84]"]
    if not defaults:
        keys += ["precision=float32", "agent.weight_averaging=0"]
        keys += ["agent.standardize_inputs=false", "agent.normalize_targets=false"]
    with dqn.build("pqn", work.env, overrides=keys) as training:
        updates = 0
        for event in training:
            if training.updates > updates:
                updates = training.updates
                tick(event.step - training.envs.count, updates)


def plain_loop(work, tick):
    import envpool
    import gymnasium
    import torch
    from torch import nn

    device = "cuda" if torch.cuda.is_available() else "cpu"
    count = work.batch * BATCHES // ROLLOUT
    if work.atari:
        envs = envpool.make_gymnasium(f"{work.env}-v5", num_envs=count, seed=0, reward_clip=True)
        actions, scale, width = int(envs.action_space.n), 255, 512
        layers = [
            *(nn.Conv2d(4, 32, 8, 4), nn.LayerNorm([32, 20, 20]), nn.ReLU()),
            *(nn.Conv2d(32, 64, 4, 2), nn.LayerNorm([64, 9, 9]), nn.ReLU()),
            *(nn.Conv2d(64, 64, 3), nn.LayerNorm([64, 7, 7]), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(3136, width)),
        ]
    else:
        envs = gymnasium.make_vec(work.env, count, vectorization_mode="sync")
        actions, scale, width = int(envs.single_action_space.n), None, 84
        layers = [nn.Linear(4, 120), nn.LayerNorm(120), nn.ReLU(), nn.Linear(120, width)]
    body = nn.Sequential(*layers, nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, actions))
    optimizer = torch.optim.RAdam(body.to(device).parameters(), 2.5e-4)

    def q_of(observation):
        return body(observation / scale if scale else observation)

    def tensor(array):
        return torch.as_tensor(array, dtype=torch.float32, device=device)

    observation, steps, updates = tensor(envs.reset()[0]), 0, 0
    seen = observation.new_zeros(ROLLOUT, *observation.shape)
    taken = torch.zeros(ROLLOUT, count, dtype=torch.int64, device=device)
    rewards, goes_on, values, returns = observation.new_zeros(4, ROLLOUT, count)
    while True:
        with torch.no_grad():
            for t in range(ROLLOUT):
                seen[t] = observation
                values[t], best = q_of(observation).max(1)
                explores = torch.rand(count, device=device) < EPSILON
                taken[t] = torch.where(explores, torch.randint_like(best, actions), best)
                observation, reward, terminal, truncated, _ = envs.step(taken[t].cpu().numpy())
                observation, rewards[t] = tensor(observation), tensor(reward)
                goes_on[t] = tensor(~(terminal | truncated))
            value = following = q_of(observation).amax(1)
            for t in reversed(range(ROLLOUT)):
                mixed = (1 - LAMBDA) * value + LAMBDA * following
                returns[t] = following = rewards[t] + GAMMA * goes_on[t] * mixed
                value = values[t]
        for _ in range(EPOCHS):
            for batch in torch.randperm(ROLLOUT * count, device=device).chunk(BATCHES):
                q = q_of(seen.flatten(0, 1)[batch]).gather(1, taken.view(-1, 1)[batch])[:, 0]
                optimizer.zero_grad()
                nn.functional.mse_loss(q, returns.view(-1)[batch]).backward()
                nn.utils.clip_grad_norm_(body.parameters(), 10)
                optimizer.step()
        steps, updates = steps + ROLLOUT * count, updates + EPOCHS * BATCHES
        tick(steps, updates)
