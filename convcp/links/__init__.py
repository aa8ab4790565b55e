"""Chainer links that own the parameters of the functions."""
