"""mnist_cp in the manner of the original's model files: Chainer 4 idioms and module imports."""

import chainer
import chainer.functions as F
import chainer.links as L

import convcp.functions.wsa as FX
import convcp.links.convolution_2d_cp as LX


class CP(chainer.Chain):
    def __init__(self, with_bp):
        super().__init__(
            conv1s=LX.Convolution2DCP(None, 16, 3, with_bp=with_bp),
            conv2=LX.Convolution2DCP(16, 64, 5, pad=1, with_bp=with_bp),
            conv2s=LX.Convolution2DCP(16, 64, 3, with_bp=with_bp),
        )

    def __call__(self, x, wr=0.0):
        h = F.max_pooling_2d(FX.wsa(self.conv1s(x), wr=wr), 4, stride=2)
        h = F.concat((FX.wsa(self.conv2(h), wr=wr), FX.wsa(self.conv2s(h), wr=wr)))
        return F.max_pooling_2d(h, 4, stride=2)

    def norm(self):
        for link in self.children():
            link.norm()


class BP(chainer.Chain):
    def __init__(self, n):
        super().__init__(fc3=L.Linear(None, 10))

    def __call__(self, h):
        return self.fc3(h)
