"""Numba kernels for x86 and Arm processors."""

import os

# GNU OpenMP's idle threads spin for milliseconds by default, which makes a step several times
# slower whenever another program wants a core. This still bridges the gaps within a step.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
