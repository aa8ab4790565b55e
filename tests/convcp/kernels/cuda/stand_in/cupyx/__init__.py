"""Chainer imports this module."""
