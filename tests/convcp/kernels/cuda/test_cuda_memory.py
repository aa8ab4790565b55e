"""What a stack takes of a real device's memory. The stand-in has no pool to ask."""

import numpy as np
import pytest

from convcp.models.networks import NETWORKS
from tests.convcp.kernels.test_cpu_stack import unit_weights
from tests.convcp.tools import cupy_or_skip

cupy = cupy_or_skip()
pytestmark = pytest.mark.gpu

from convcp.kernels.cuda.stack import CudaStack, working_memory  # noqa: E402

if not hasattr(cupy, "emulation"):

    @pytest.mark.parametrize("wr", [0.0, 0.1])
    def test_replaying_stacks_keep_to_their_estimate_and_give_it_all_back(wr):
        rng, network, pool = np.random.default_rng(0), NETWORKS["lenet_cp"], cupy.cuda.MemoryPool()
        weights, x = unit_weights(rng, network, 3), np.float32(rng.normal(size=(50, 3, 32, 32)))
        with cupy.cuda.using_allocator(pool.malloc):
            for _ in range(5):
                stack = CudaStack(network, x.shape[1:], weights, wr)
                for _ in range(4):
                    stack.step(x, 0.01, 0.01)
                del stack
        assert pool.used_bytes() == 0
        assert pool.total_bytes() < working_memory(network, x.shape[1:], len(x), wr)
        pool.free_all_blocks()
