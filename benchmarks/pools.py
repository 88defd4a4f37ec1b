"""How much GPU memory minigrad holds."""


def reserved_bytes() -> int:
    """What CuPy's default pool holds, and the memory of the CUDA graphs."""
    import cupy

    from minigrad.cuda.regions import filled_bytes

    return cupy.get_default_memory_pool().total_bytes() + filled_bytes()
