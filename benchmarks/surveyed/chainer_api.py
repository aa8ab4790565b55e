"""The original's API, as docs/convcp.md shows it."""

import chainer

import convcp.add_forward_grad  # noqa: F401
from convcp.datasets import load_dataset
from convcp.functions.wsa import wsa
from convcp.links.convolution_2d_cp import Convolution2DCP
from convcp.models.description import Branch, Network, Pooling, Stage
from convcp.models.model import described_model
from convcp.training.trained import Trained
from surveyed import peers
from surveyed.cases import Trial, case
from surveyed.inputs import Data


@case("chainer.step", "pictures")
def step(data: Data) -> Trial:
    """PyTorch does the same step but for the activation, which nothing reads."""
    batch, filters, side = (48, 96, 5) if data.is_large else (16, 24, 3)
    dataset = load_dataset(data.npz)
    x = dataset.scale(data.X[:batch])
    layer = Convolution2DCP(x.shape[1], filters, ksize=side)
    optimizer = chainer.optimizers.SGD(0.01).setup(layer)

    def ours() -> None:
        y = wsa(layer(x))
        layer.cleargrads()
        y.forward_grad(rho=0.01, decay=0.8)
        optimizer.update()
        layer.norm()

    stage = Stage((Branch("conv", filters, (side, side)),), Pooling((1, 1), (1, 1)))
    model = Trained.new(described_model(Network("one layer", (stage,))), dataset.scaling)
    peer = peers.torch_steps(model, data.X, len(x), 1)
    return Trial(ours, [peer], detail=f"batch {len(x)}, {filters} filters of {side}×{side}")
