import sys

import pytest

from minigrad.pytorch import overrides


@pytest.fixture(autouse=True)
def plain_functions_afterwards():
    """A subclass of Tensor, or a complex value, wraps the functions for the whole process."""
    before = [(own := vars(sys.modules[name]), dict(own)) for name in overrides.NAMESPACES]
    yield
    for own, names in before:
        own.update(names)
    overrides.make_functions_ask.cache_clear()
