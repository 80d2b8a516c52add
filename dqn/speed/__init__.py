"""Shortcuts. Each gives the results of the plain path, which runs without this package."""
