"""Draw the healthy and sick runs of docs/diagnostics.md: python benchmarks/diagnostics.py"""

from harness import ROOT, UNSCALED, train
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

COMMON = (
    f"agent=dqn {UNSCALED} env=CartPole-v1 "
    "steps=80000 eval.every=4000 eval.episodes=5 log.clip_frames=0"
)
RUNS = {
    "healthy": "",
    "rate too high": "agent.lr=0.1 agent.grad_clip=null",
    "no target network": "agent.target_sync=0 agent.lr=0.01 agent.lr_decay.to=1",
    "C51 on ±10": "agent=c51 agent.v_min=-10 agent.v_max=10",
}
PANELS = {
    "eval/return": "linear",
    "diagnostics/overestimation": "symlog",
    "diagnostics/fixed_states_q": "symlog",
    "diagnostics/target_std": "log",
    "diagnostics/td_error": "log",
    "diagnostics/action_gap": "log",
    "diagnostics/grad_norm": "log",
    "diagnostics/dormant_units": "linear",
    "diagnostics/edge_mass": "linear",
}

figure = Figure(figsize=(11, 7.5), layout="constrained")
axes = dict(zip(PANELS, figure.subplots(3, 3, sharex=True).flat, strict=True))
for colour, (label, overrides) in enumerate(RUNS.items()):
    with train(*COMMON.split(), *overrides.split()) as done:
        events = EventAccumulator(str(done.run.directory)).Reload()
    for tag in PANELS.keys() & events.Tags()["scalars"]:
        steps, values = zip(*((p.step / 1000, p.value) for p in events.Scalars(tag)), strict=True)
        axes[tag].plot(steps, values, label=label, color=f"C{colour}")
for tag, scale in PANELS.items():
    axes[tag].set(title=tag, yscale=scale)
figure.supxlabel("thousands of steps")
figure.legend(*axes["eval/return"].get_legend_handles_labels(), loc="outside upper center", ncols=4)
figure.savefig(ROOT / "docs/figures/diagnostics.png", dpi=90)
