"""The top floor: all that knows Hydra, TensorBoard, the terminal or a run directory."""
