"""Assembling an agent and its environments from a `Config`. Nothing here writes a file."""
