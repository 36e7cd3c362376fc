from random import Random

import numpy as np
import pytest
import torch

import algebra_dsl as ad

BOXES = {"cup": (0, 2), "cap": (2, 0), "merge": (2, 1), "split": (1, 2), "p": (1, 1), "s": (0, 0)}
OPERATIONS = " ".join(f"op {name}() -> Hom[{m}, {n}]" for name, (m, n) in BOXES.items())


def compiled(body, dim=2):
    text = f"theory T extends Monoidal {{ {body} }} model M of T {{ algebra tensors(dim={dim}) }}"
    return ad.parse(text).compile()


def random_layers(random):
    """For each layer the wires to the left, a box, and the wires to the right."""
    wires, layers = random.randint(0, 3), []
    while len(layers) < 6:
        name = random.choice(list(BOXES))
        m, n = BOXES[name]
        if m <= wires <= 4 + m - n:
            left = random.randint(0, wires - m)
            layers.append((left, name, wires - m - left))
            wires += n - m
    return layers


def as_text(layers):
    return " >> ".join(" ⊗ ".join(["wire"] * a + [name] + ["wire"] * b) for a, name, b in layers)


@pytest.mark.parametrize("peer", ["numpy", "discopy"])
def test_diagrams_have_the_values_that_others_give(peer):
    model = compiled(OPERATIONS, 3).double()
    boxes = {name: model.evaluate(name).detach().numpy() for name in BOXES}
    for layers in map(random_layers, map(Random, range(10))):
        if peer == "numpy":
            steps = [np.kron(np.kron(np.eye(3**a), boxes[x]), np.eye(3**b)) for a, x, b in layers]
            expected = np.linalg.multi_dot(steps)
        else:
            tensor = pytest.importorskip("discopy.tensor")
            wires = [tensor.Dim(*[3] * count) for count in range(7)]
            steps = [
                wires[a]
                @ tensor.Box(x, wires[BOXES[x][0]], wires[BOXES[x][1]], boxes[x])
                @ wires[b]
                for a, x, b in layers
            ]
            expected = steps[0].then(*steps[1:]).eval(dtype=float).array
        found = model.evaluate(as_text(layers)).detach().numpy()
        np.testing.assert_allclose(found, np.reshape(expected, found.shape), atol=1e-12)


@pytest.mark.parametrize(
    ("law", "is_free"),
    [
        ("l(f, g): f ⊗ wire >> wire ⊗ g = f ⊗ g", True),
        ("l: wire ⊗ wire >> merge = merge", True),
        ("l: p ⊗ (cup >> cap) ⊗ s = s ⊗ p ⊗ (cup >> cap)", True),
        ("l: cup ⊗ cup = cup >> wire ⊗ wire ⊗ cup", True),
        ("l: cup ⊗ cup = cup >> wire ⊗ cup ⊗ wire", False),
        ("l: cup >> p ⊗ wire >> cap = cup >> wire ⊗ p >> cap", False),
        ("l: s ⊗ s ⊗ p = s ⊗ p", False),
        ("l(f: Hom[a, a], g: Hom[a, a]): f ⊗ g = g ⊗ f", False),
        ("l(f: Hom[1, 1], g: Hom[1, 1]): f >> g = g >> f", False),
    ],
)
def test_only_the_same_diagram_is_exact_by_construction(law, is_free):
    model = compiled(f"{OPERATIONS} law {law}")
    assert model.ledger["interchange"].status == "exact"
    assert (
        (model.ledger["l"].status == "exact") == is_free == (model.algebra.penalty({"l": 1}) < 1e-9)
    )


def test_boxes_are_solved_for_and_pinned():
    model = compiled(
        "op unit() -> Hom[0, 1] op merge() -> Hom[2, 1] law unital: unit ⊗ wire >> merge = wire "
        "law associates: merge ⊗ wire >> merge = wire ⊗ merge >> merge"
    )
    assert not ad.check(model, pairs=16)["unital"].passed
    ad.fit(model, progress=False)
    assert {entry.status for entry in model.ledger.values()} == {"exact"}
    assert ad.check(model, pairs=16).passed
    unit, merge = (model.double().evaluate(name) for name in ("unit", "merge"))
    assert (unit.shape, merge.shape) == ((1, 2), (4, 2))
    one = torch.eye(2).double()
    torch.testing.assert_close(torch.kron(unit, one) @ merge, one, atol=1e-12, rtol=0)
    model.algebra.pin(model.algebra.constants() + 1e-7)
    model.update_ledger()
    assert model.ledger["unital"].status == "checked"


def test_a_law_without_a_constant_does_not_shrink_the_boxes():
    model = compiled("op m() -> Hom[2, 1] law l: m ⊗ wire >> m = wire ⊗ m >> m")
    assert ad.fit(model, progress=False).metrics["collapse"] is None
    assert torch.linalg.svdvals(model.evaluate("m")).min() > 0.01
    model.algebra.pin(0 * model.algebra.constants())
    assert "every box is zero" in ad.check(model, pairs=16).separation.summary


def test_a_law_that_is_linear_in_its_variables_is_solved_on_a_basis():
    model = compiled("op x() -> Hom[2, 2] law l(f: Hom[1, 1]): f ⊗ wire >> x = x >> wire ⊗ f")
    assert ad.polish(model).applied
    f = torch.randn(2, 2)
    sides = (model.evaluate(side, f=f) for side in ("f ⊗ wire >> x", "x >> wire ⊗ f"))
    torch.testing.assert_close(*sides)
    assert model.ledger["l"].status == "exact"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("op flip(f: Hom[a, b]) -> Hom[b, a]", "no meaning for `flip`"),
        ("op wide() -> Hom[40, 1000000000]", "limit"),
        ("op b() -> Hom[6, 6] law l: b ⊗ b = b ⊗ b >> b ⊗ b", "limit"),
    ],
)
def test_what_has_no_matrix_is_refused(body, message):
    with pytest.raises(ad.AlgebraError, match=message):
        compiled(body)


def test_a_number_is_not_learned():
    model = ad.parse("""theory Loops extends Monoidal {
      op cup() -> Hom[0, 2]  op cap() -> Hom[2, 0]  op three() -> Hom[0, 0] as 3
      law snake: cup ⊗ wire >> wire ⊗ cap = wire
      law loop: cup >> cap = 3
    } model M of Loops { algebra tensors(dim=2) }""").compile()
    ad.fit(model, progress=False)
    loop = model.evaluate("cup") @ model.evaluate("cap")
    assert (model.ledger["loop"].status, float(loop)) == ("exact", pytest.approx(3, abs=1e-4))


def test_a_number_is_not_taken_for_a_wire():
    model = compiled("op two() -> Hom[0, 0] as 2 law idle(f): f >> 2 = f")
    assert model.evaluate("2").item() == 2
    assert model.ledger["idle"].status != "exact"
