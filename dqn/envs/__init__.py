"""Atari and Gymnasium behind one small vector interface. Nothing here imports torch."""
