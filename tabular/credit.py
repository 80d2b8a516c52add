"""Two ways to credit earlier steps: a window that waits for returns, and eligibility traces.

Both update `agent.q[s, a]`. Prediction passes a = 0, the one column that is V.
"""

from tabular.agent import FADED, Agent, Step, alpha
from tabular.jit import compiled


@compiled
def remember(agent: Agent, s: int, a: int, r: float) -> bool:
    """Add a step to the window, and say whether that filled it."""
    entry = agent.window[agent.now.waiting]
    entry.s, entry.a, entry.r = s, a, r
    agent.now.waiting += 1
    return agent.now.waiting == len(agent.window)


@compiled
def update_oldest(agent: Agent, tail: float) -> None:
    """Move the oldest entry towards G = r₁ + γ r₂ + … + γⁿ⁻¹ (rₙ + tail); slide the window."""
    q, window, n = agent.q, agent.window, agent.now.waiting
    g = window[n - 1].r + tail
    for t in range(n - 2, -1, -1):
        g = window[t].r + agent.gamma * g
    s, a = window[0].s, window[0].a
    q[s, a] += alpha(agent, s, a) * (g - q[s, a])
    for t in range(n - 1):
        window[t] = window[t + 1]
    agent.now.waiting -= 1


@compiled
def update_all(agent: Agent, tail: float) -> None:
    """Move every entry towards the return that followed it, and empty the window."""
    q, window, n = agent.q, agent.window, agent.now.waiting
    window[n - 1].r += tail
    for t in range(n - 2, -1, -1):  # each reward becomes a return: G = r + γ G′
        window[t].r += agent.gamma * window[t + 1].r
    for t in range(n):
        s, a, g = window[t].s, window[t].a, window[t].r
        if agent.first_visit:
            if agent.seen[s, a]:
                continue
            agent.seen[s, a] = True
        q[s, a] += alpha(agent, s, a) * (g - q[s, a])
    if agent.first_visit:
        for t in range(n):
            agent.seen[window[t].s, window[t].a] = False
    agent.now.waiting = 0


@compiled
def n_step_update(agent: Agent, step: Step, a: int, tail: float) -> None:
    """Learn from the step n steps ago; `tail` is γ times the value to bootstrap on."""
    full = remember(agent, step.s, a, step.r)
    if step.last:
        update_all(agent, tail)
    elif full:
        update_oldest(agent, tail)


@compiled
def mark(agent: Agent, s: int, a: int) -> None:
    """Make an entry eligible: z ← 1 for replacing traces, and z ← z + 1 for accumulating ones."""
    traces, i = agent.traces, 0
    while i < agent.now.eligible and (traces[i].s != s or traces[i].a != a):
        i += 1
    if i == len(traces):
        raise ValueError("Only an algorithm whose name ends in _lambda has traces.")
    trace = traces[i]
    if i == agent.now.eligible:
        trace.s, trace.a, trace.z = s, a, 0.0
        agent.now.eligible += 1
    trace.z = 1.0 if agent.replacing else trace.z + 1
    trace.alpha = alpha(agent, s, a)


@compiled
def update_eligible(agent: Agent, delta: float, decay: float) -> None:
    """Q ← Q + α δ z, then z ← decay × z, for every eligible entry."""
    kept = 0
    for i in range(agent.now.eligible):
        trace = agent.traces[i]
        agent.q[trace.s, trace.a] += trace.alpha * delta * trace.z
        trace.z *= decay
        if trace.z > FADED:
            agent.traces[kept] = trace
            kept += 1
    agent.now.eligible = kept
