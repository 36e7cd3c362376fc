import gc
import os
from collections import defaultdict
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The models under test are tiny, and threads would only fight the other test workers.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--every-case", action="store_true", help="also run what is slow")


def pytest_collection_modifyitems(config, items):
    """Every third case of a `sweep` runs, and nothing `slow`, unless tests are picked by name."""
    if config.getoption("every_case") or config.getoption("keyword") or "::" in str(config.args):
        return
    places, kept, left_out = defaultdict(count), [], []
    for item in items:
        place = next(places[item.nodeid.partition("[")[0]])
        marks = {mark.name for mark in item.iter_markers()}
        (left_out if "slow" in marks or ("sweep" in marks and place % 3) else kept).append(item)
    items[:] = kept
    config.hook.pytest_deselected(items=left_out)


def pytest_collection_finish():
    """Spare the garbage collector the million objects of torch, sympy and the collected tests."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def data_folder():
    """The folder of public data sets; the test is skipped without it."""
    folder = os.environ.get("ALGEBRA_DSL_DATA")
    if not folder:
        pytest.skip("set ALGEBRA_DSL_DATA to the folder of data sets to run this test")
    return Path(folder)
