"""Sweeps: plan the jobs, write each one's run directory, and resume those that are unfinished."""
