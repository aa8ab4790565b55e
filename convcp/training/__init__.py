"""Pre-training, the read-out, and their checkpoints."""
