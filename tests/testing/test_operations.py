"""`check` on a user's own operations."""

import math

import pytest
import torch
from torch import nn

import algebra_dsl as ad
from algebra_dsl.laws.interpretation import Interpretation
from tests.testing.zoo import noise, seeded

POINTS = noise(40, 3).float()


def addition(size, wrong=None):
    table = (torch.arange(size)[:, None] + torch.arange(size)) % size
    if wrong:
        table[wrong] = (table[wrong] + 1) % size
    return table


def group(table):
    size = len(table)
    return ad.interpret(
        "Group", product=lambda a, b: table[a, b], identity=0, inverse=lambda a: -a % size
    )


def failed(report):
    return {law.name for law in report.laws if not law.passed}


def test_a_small_table_is_enumerated_and_its_rate_is_exact():
    assert ad.check(group(addition(97)), latents=torch.arange(97))["associativity"].cases == 97**3
    table = addition(97, (13, 58))
    law = ad.check(group(table), latents=list(range(97)) * 2)["associativity"]
    assert law.rate == (table[table] != table[:, table]).double().mean().item()
    a, b, c = law.counterexample.assignment.values()
    assert table[table[a, b], c] != table[a, table[b, c]]


def test_every_entry_of_a_larger_table_is_reached():
    report = ad.check(group(addition(300, (7, 211))), latents=torch.arange(300)[:, None])
    assert failed(report) == {"associativity"}
    assert report["associativity"].cases == 3 * 300**2


def test_a_small_domain_is_found_from_samples():
    class Table(Interpretation):
        def operate(self, operation, a, b):
            return addition(23, (3, 5))[a.long(), b.long()].float()

        def sample(self, sort, extents, count, rng):
            return torch.randint(23, (count, 1), generator=rng)

    law = ad.check(Table(ad.theory("Semigroup")))["associativity"]
    assert (law.cases, law.verdict) == (23**3, "violated")


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
def test_the_size_of_the_results_hides_nothing(scale):
    theory = "theory T { op f(x, y) \n law commutes(a, b): f(a, b) = f(b, a) }"
    assert ad.check(ad.interpret(theory, f=lambda x, y: scale * (x + y)), latents=POINTS)
    assert not ad.check(ad.interpret(theory, f=lambda x, y: scale * (x - y)), latents=POINTS)


def test_sides_that_both_cancel_pass():
    theory = "theory T { op f(x) \n op g(x, y) \n law same(a, b): f(a) = f(b) }"
    mine = ad.interpret(theory, f=lambda x: x / 3 * 3 + 1.7 - x - 1.7, g=torch.add)
    assert not failed(ad.check(mine, latents=POINTS))


def test_constants_may_be_numbers_and_infinite():
    tropical = ad.interpret("Semiring", plus=torch.maximum, times=torch.add, zero=-math.inf, one=0)
    assert ad.check(tropical, latents=POINTS).passed
    wrong = ad.interpret("Semiring", plus=torch.maximum, times=torch.add, zero=0, one=0)
    assert failed(ad.check(wrong, latents=POINTS)) == {"plus_identity", "zero_annihilates"}


def test_lie_algebras():
    j1, j2, j3 = torch.eye(3)
    names = ad.theory("SO3").generators

    def rotations(*generators):
        given = dict(zip(names, generators, strict=True))
        return ad.check(
            ad.interpret("SO3", bracket=torch.linalg.cross, **given), latents=POINTS[:9]
        )

    assert rotations(j1, j2, j3).passed
    assert failed(rotations(j1, j2, 2 * j3)).isdisjoint({"jacobi", "antisymmetry"})
    assert not rotations(j1, j2, 2 * j3).passed


def test_sorts_with_extents():
    joined = ad.interpret("Sequence", then=lambda p, q: torch.cat([p, q], 1))
    assert ad.check(joined, latents={"Run": POINTS[:9]}).passed
    damped = ad.interpret("Sequence", then=lambda p, q: torch.cat([p, q / 2], 1))
    assert not ad.check(damped, latents={"Run": POINTS[:9]}).passed


def test_doing_nothing_does_not_pass():
    constant = ad.interpret("Semigroup", product=lambda x, y: torch.ones_like(x))
    assert ad.check(constant, latents=POINTS).separation.collapse == "constant"
    assert not ad.check(constant, latents=POINTS).passed
    assert not ad.check(ad.interpret("Semigroup", product=torch.sub), latents=torch.zeros(5, 2))


def test_the_latents_and_the_module_are_left_as_they_were():
    class Join(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(3)

        def forward(self, x, y):
            return self.norm(x.add_(y))

    join, latents = seeded(Join), POINTS.clone()
    report = ad.check(ad.interpret("Semigroup", product=join), latents=latents, pairs=50)
    assert (report.passed, report.layer) == (False, None)
    assert torch.equal(latents, POINTS)
    assert join.norm.num_batches_tracked == 0


@pytest.mark.parametrize(
    ("product", "options", "message"),
    [
        (torch.add, {"latents": None}, "`latents`"),
        (torch.add, {"latents": {"Elemnt": POINTS}}, "Did you mean `Element`"),
        (torch.add, {"latents": []}, r"shape \[0\]"),
        (torch.add, {"latents": "text"}, "array of numbers"),
        (torch.add, {"letters": [1]}, "`letters` does not apply"),
        (torch.matmul, {}, "`product` raised RuntimeError"),
        (lambda x, y: (x + y).sum(), {}, r"`product` returned the shape \[\]"),
        (lambda x, y: None, {}, "returned a NoneType"),
        (lambda x, y: torch.cat([x, x], 1), {}, "sides of `associativity` have the shapes"),
    ],
)
def test_bad_input_is_named(product, options, message):
    with pytest.raises(ad.AlgebraError, match=message):
        ad.check(ad.interpret("Semigroup", product=product), **{"latents": POINTS} | options)
