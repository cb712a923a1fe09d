"""BDYO image restoration: underwater dark channel, adaptive total variation and Yin-Yang pair optimisation."""
