import jax
import pytest


@pytest.fixture(autouse=True, scope="module")
def compile_without_optimising():
    """These programs run for microseconds, so nearly all of a test's time is the compiler's."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
