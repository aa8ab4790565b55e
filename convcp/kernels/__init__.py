"""Fast competitive steps: arrays in, arrays out, no Chainer."""
