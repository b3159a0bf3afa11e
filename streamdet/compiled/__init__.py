"""All that touches numba: the decorators, the kernel cache, vectors, and state by address."""
