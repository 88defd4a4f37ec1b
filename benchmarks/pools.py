"""How much GPU memory minigrad holds."""


def reserved_bytes() -> int:
    """What CuPy's default pool holds, which includes the memory of the CUDA graphs."""
    import cupy

    return cupy.get_default_memory_pool().total_bytes()
