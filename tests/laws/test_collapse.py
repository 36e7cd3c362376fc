import pytest
import torch

import algebra_dsl as ad

RING = """
theory T extends Semiring { generators a, b  law idempotent: a * a = a  law apart: a * b = b * a }
model M of T { algebra vectors(dim=3, plus=x + y, times=x * y, zero=0, one=1) }"""


@pytest.mark.parametrize("column", [-1e9, 1e30, 0.0])
@pytest.mark.parametrize("width", [1, 20])
def test_constant_columns_beside_others_are_no_collapse(column, width):
    latents = torch.cat([1e-6 * torch.randn(100, 8), torch.full((100, width), column)], 1)
    report = ad.check(ad.interpret("Semigroup", product=torch.maximum), latents=latents)
    assert report.separation.collapse is None


@pytest.mark.parametrize(("value", "named"), [(0.0, "zero"), (1.0, "`one`")])
def test_generators_that_are_all_one_constant_fail_the_check(value, named):
    model = ad.parse(RING).compile()
    model.algebra.generators.data.fill_(value)
    report = ad.check(model, pairs=16)
    assert all(law.passed for law in report.laws)
    assert not report.passed
    assert f"every generator is {named}" in report.separation.summary
    model.algebra.generators.data = torch.eye(3)[:2]
    assert ad.check(model, pairs=16).passed
