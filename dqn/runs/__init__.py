"""A run on the disk: its directory, summary, checkpoints and logs, and its supervision."""
