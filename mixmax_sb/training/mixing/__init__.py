"""Noisy speech for training, mixed as it is needed from a seed."""
