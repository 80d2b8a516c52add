"""The problems, experiments and figures of Sutton & Barto, second edition."""
