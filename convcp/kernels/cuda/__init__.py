"""CUDA kernels for compute capability 6.0 and up. The modules here need CuPy."""
