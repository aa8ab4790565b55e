"""The poster's competitive networks."""

from convcp.models.description import Branch, Network, Pooling, Stage


def _square(
    name: str, filters: int, kernel: int, stride: int = 1, pad: int = 0, crop: int = 0
) -> Branch:
    return Branch(name, filters, (kernel, kernel), (stride, stride), (pad, pad), (crop, crop))


def _lenet(name: str, first: int, second: int, with_large: bool = False) -> Network:
    pooling = Pooling((4, 4), (2, 2))
    large = (_square("conv2l", second, 7, pad=2),) if with_large else ()
    branches = (*large, _square("conv2", second, 5, pad=1), _square("conv2s", second, 3))
    return Network(name, (Stage((_square("conv1s", first, 3),), pooling), Stage(branches, pooling)))


def _alex() -> Network:
    pooling = Pooling((3, 3), (2, 2))
    first = (
        _square("conv1xl", 256, 11, stride=4, pad=1),
        _square("conv1", 256, 9, stride=4),
        _square("conv1m", 256, 7, stride=4, crop=1),
        _square("conv1s", 256, 5, stride=4, crop=2),
        _square("conv1xs", 256, 3, stride=4, crop=3),
    )
    second = (_square("conv2", 1024, 5, pad=1), _square("conv2s", 1024, 3))
    third = (_square("conv3", 1024, 5, pad=1), _square("conv3s", 1024, 3))
    stages = (Stage(first, pooling), Stage(second, pooling), Stage(third, pooling, "identity"))
    return Network("alex_cp", stages, readout="fc4")


NETWORKS = {
    network.name: network
    for network in (
        _lenet("mnist_cp", 16, 64),
        _lenet("mnist_cp_l", 32, 256),
        _lenet("lenet_cp", 128, 1024),
        _lenet("lenet_cp_128", 128, 128),
        _lenet("lenet_cp_256", 128, 256),
        _lenet("lenet_cp_512", 128, 512),
        _lenet("lenet_cp_wl", 128, 1024, with_large=True),
        _lenet("lenet_cp_128_wl", 128, 128, with_large=True),
        _alex(),
    )
}
