import subprocess
import sys

import torch

from algebra_dsl.testing import shrinking
from algebra_dsl.testing.value_shrinking import shrink_values
from tests.testing.zoo import noise


def test_a_failure_too_rare_to_generate_is_shrunk():
    def fails(choices):
        return choices[1] == 123_456 and choices[3] >= 654_321

    assert shrinking.shrink([9, 123_456, 9, 999_999], fails) == (0, 123_456, 0, 654_321)


def test_tensors_shrink_to_the_entries_that_matter():
    values = {"x": 3 * noise(1, 200), "y": noise(1, 5, 5)}
    small = shrink_values(values, lambda v: bool(v["x"][0, 17] * v["x"][0, 21] != 0))
    assert small["x"].nonzero()[:, 1].tolist() == [17, 21]
    assert small["x"].abs().max() == 1
    assert torch.equal(small["y"], torch.zeros(1, 5, 5))


def test_nothing_is_left_in_the_folder_where_the_process_started(tmp_path):
    # The file is run alone, since its package would import torch.
    script = (
        "import runpy, sys, algebra_dsl\n"
        "print(runpy.run_path(sys.argv[1])['shrink']([9] * 9, lambda choices: choices[1] > 3)[:2])"
    )
    command = [sys.executable, "-c", script, shrinking.__file__]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).stdout.strip() == b"(0, 4)"
    assert not list(tmp_path.iterdir())
