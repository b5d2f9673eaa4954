"""Help with moving a model: comparing checkpoints, and taking weights to Keras 3."""
