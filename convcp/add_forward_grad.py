"""Importing this module gives every `chainer.Variable` the method `forward_grad`."""

from collections import Counter, deque
from collections.abc import Iterator

import chainer

from convcp.functions.convolution_2d_cp import Competition


def _producers(function: chainer.FunctionNode) -> list[chainer.FunctionNode]:
    return [node.creator_node for node in function.inputs if node.creator_node is not None]


def _last_to_first(last: chainer.FunctionNode) -> Iterator[chainer.FunctionNode]:
    """Each function after all that use its output; parallel ones in the order they are joined."""
    users: Counter[chainer.FunctionNode] = Counter()
    unseen = [last]
    while unseen:
        for producer in _producers(unseen.pop()):
            users[producer] += 1
            if users[producer] == 1:
                unseen.append(producer)

    ready = deque([last])
    while ready:
        function = ready.popleft()
        yield function
        for producer in _producers(function):
            users[producer] -= 1
            if users[producer] == 0:
                ready.append(producer)


def forward_grad(self: chainer.Variable, rho: float = 1e-3, decay: float = 0.5) -> None:
    """Add the competitive gradients to every competitive layer that led to this variable.

    The k-th such layer, counted from 0 at the output, learns at `decay ** k` of the full rate.
    A step is: forward, `cleargrads`, `forward_grad`, `update`, `norm`.
    """
    if self.creator_node is None:
        raise ValueError(
            "forward_grad needs the graph that made this variable; "
            "run the forward pass outside chainer.no_backprop_mode()"
        )
    functions = _last_to_first(self.creator_node)
    layers = [f for f in functions if isinstance(f, Competition) and f.with_frad]
    with chainer.using_device(self.device):
        for k, layer in enumerate(layers):
            layer.add_gradients(rho, decay**k)


chainer.Variable.forward_grad = forward_grad
