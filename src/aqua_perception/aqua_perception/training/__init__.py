"""Training of detection models: data preparation, augmentation, loss, optimisation and checkpoints."""
