"""What `env_workers` gains on slow simulators, as whole `dqn train` processes. 15 minutes."""

from harness import hardware, train

CASES = {"Waiting": (16, 100_000), "Computing": (2, 20_000)}  # workers and steps

print(hardware())
print("\n| Simulator | Workers | Seconds without | With | Gain | Gain while training |")
print("|---" * 6 + "|")
for name, (workers, steps) in CASES.items():
    runs = []
    for count in (0, workers):
        keys = f"agent=dqn env=survey_envs:{name} steps={steps} env_workers={count}"
        with train(*keys.split()) as done:
            weights = (done.run.directory / "policy.safetensors").read_bytes()
            runs.append((done.seconds, done.run.summary["steps_per_second"], weights))
    (alone, slow, weights), (helped, quick, also_weights) = runs
    assert weights == also_weights
    gains = f"{alone / helped:.2f}× | {quick / slow:.2f}×"
    print(f"| {name} | {workers} | {alone:.0f} | {helped:.1f} | {gains} |", flush=True)
