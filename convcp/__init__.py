"""Competitive learning in convolutional layers (Shinozaki 2019), on Chainer."""
