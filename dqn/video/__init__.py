"""Films of a policy at play, for a file or for TensorBoard."""
