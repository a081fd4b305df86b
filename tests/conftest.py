import os
from importlib.metadata import version

import pytest
from hypothesis import HealthCheck, settings

# Tests run side by side, and their matrices are small.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# No deadline: the first example of a test may compile kernels.
settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture
def mended_river():
    """For tests that would meet a fault of river's own."""
    if tuple(map(int, version("river").split(".")[:2])) < (0, 28):
        pytest.skip("before 0.28, unprotected filters never learn and a check leaves out y")
