"""Networks as data, and the Chainer chains built from them."""
