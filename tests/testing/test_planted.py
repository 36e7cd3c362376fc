"""Faults of many sizes, dtypes and scales are caught, and the same models without them pass."""

import pytest
import torch

import algebra_dsl as ad
from tests.testing import zoo
from tests.testing.planted import DTYPES, FAMILIES, is_violated, scales

QUICK = {"pairs": 120, "max_length": 12}
CAUGHT = dict(zip(DTYPES, [(1.0,), (0.1,), (1e-3, 0.3), (1e-10, 1e-5)], strict=True))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.sweep
def test_a_planted_fault_is_caught_and_the_right_model_passes(family, dtype):
    check, first = FAMILIES[family], len(family) + DTYPES.index(dtype)
    options = {"pairs": 120} if family == "an operation" else QUICK
    for seed, fault in enumerate((0.0, *CAUGHT[dtype]), first):
        report = check(fault, dtype, scales(dtype)[seed % 3], seed, **options)
        assert is_violated(report) if fault else report.passed, report


@pytest.mark.parametrize(
    ("theory", "dtype"),
    [("Cyclic(2000)", torch.float32), ("<a | a^22 = a^21>", torch.bfloat16)],
)
@pytest.mark.parametrize("through", [lambda x: x, lambda x: 0.1 * x.float().numpy()])
def test_a_long_relation_excuses_no_count(theory, dtype, through):
    report = ad.check(lambda w: through(w.sum(1).to(dtype)), theory, pairs=20)
    assert report.laws[-1].verdict == "violated"


def test_products_that_shrink_are_compared_on_their_own_scale():
    theory = "monoid M = <a, b | a^40 = b^40>"
    factors = torch.tensor([1, 0.25, 0.1], dtype=torch.float64)
    assert is_violated(ad.check(lambda w: factors[w].prod(1), theory, pairs=50))
    right = torch.tensor([1, 0.1, -0.1])
    assert ad.check(lambda w: right[w].prod(1), theory, pairs=200).passed


def test_fixed_matrices_that_shrink_are_not_within_a_tolerance():
    text = "model M of monoid <a, b | a^20 = b^20> { algebra matrices(dim=1) }"
    model = ad.parse(text).compile().requires_grad_(False)
    model.algebra.pin(torch.tensor([0.25, 0.1]).double().view(2, 1, 1, 1))
    model.update_ledger()
    assert ad.check(model, pairs=50).laws[-1].verdict == "violated"


def test_a_tolerance_bounds_floats_and_does_not_apply_to_classes():
    def classes(words):
        return 50 + words.sum(1).clamp(-2, 2)

    assert not ad.check(classes, "Cyclic(2)", tolerance=0.05, **QUICK).passed
    assert ad.check(lambda w: classes(w).float(), "Cyclic(2)", tolerance=0.05, **QUICK).passed
    off = lambda w: 1 + 1.5e-5 * (w.sum(1) == 2)  # noqa: E731
    assert not ad.check(off, "Cyclic(2)", tolerance=1e-6, **QUICK).passed


def test_a_model_drowned_in_rounding_is_inconclusive():
    flow = "flow=coupling(layers=16, affine=true)"
    algebra = f"transport(vectors(dim=16, meet=min(x, y), join=max(x, y)), {flow})"
    model = ad.parse(f"model M of Lattice {{ algebra {algebra} }}").compile()
    rng = torch.Generator().manual_seed(0)
    for weights in model.parameters():
        weights.data += 1.5 * torch.randn(weights.shape, generator=rng)
    report = ad.check(model, pairs=128)
    law = report["meet_absorbs"]
    assert (law.verdict, law.passed, report.passed) == ("inconclusive", False, False)
    assert law.noisy > law.cases / 2
    assert "model.double()" in str(report)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_rounding_inside_torchscript_raises_no_false_alarm():
    class Product(torch.nn.Module):
        def __init__(self, generators):
            super().__init__()
            self.table = zoo.table_of(generators)

        def forward(self, words):
            result = self.table[words[:, 0]]
            for place in range(1, words.shape[1]):
                result = result @ self.table[words[:, place]]
            return result

    right, wrong = (zoo.disguised(zoo.SL2) + size * zoo.noise(2, 2, 2) for size in (0, 1e-2))
    assert ad.check(torch.jit.script(Product(right)), zoo.B3, pairs=400).passed
    assert is_violated(ad.check(torch.jit.script(Product(wrong)), zoo.B3, **QUICK))
