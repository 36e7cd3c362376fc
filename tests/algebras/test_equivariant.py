import numpy as np
import pytest
import torch

import algebra_dsl as ad
from algebra_dsl import AlgebraError
from algebra_dsl.errors import AlgebraWarning
from algebra_dsl.representations import splitting
from tests.symmetries import elements_of

THEORIES = """
lie Rigid = matrices(J=[[0, -1, 0], [1, 0, 0], [0, 0, 0]], X=[[0, 0, 1], [0, 0, 0], [0, 0, 0]],
                     Y=[[0, 0, 0], [0, 0, 1], [0, 0, 0]])
lie Galilei = matrices(V=unit(3, 1, 2), X=unit(3, 1, 3), T=unit(3, 2, 3))
group Tiling = matrices(a=diag(1, -1, 1), b=[[0, 1, 0], [1, 0, 0], [0, 0, 1]],
                        c=[[-1, 0, 1], [0, 1, 0], [0, 0, 1]])
lie Light = matrices(K=[[0, 1/300000000], [300000000, 0]])
"""
CASES = {
    "tensors": ("O(3)", "2*scalar + 2*vector", "vector*vector + det*vector"),
    "boosts": ("Lorentz", "2*vector", "scalar + vector"),
    "complex": ("SO(2)", "2*vector", "vector*vector"),
    "quaternionic": ("<i, j | i^4, i^2 = j^2, j i j^-1 = i^-1>", "2*vector", "vector"),
    "small group": ("Dihedral(4)", "vector + regular", "vector + det"),
    "cards": ("product(Sym(5), Sym(4))", "vector[1]*(vector[2] + 2*scalar)", "vector"),
    "graphs": ("Sym(5)", "vector*vector", "vector*vector"),
    "few nodes": ("Sym(3)", "vector*vector", "vector"),
    "particles": ("product(Sym(4), O(2))", "vector[1]*vector[2]", "vector[2]*vector[1]"),
    "few particles": ("product(Sym(3), SO(2))", "vector[1]*vector[2]", "vector[1]"),
    "translations": ("Rigid", "2*vector", "vector + scalar"),
    "infinite": ("matrices(s=[[0, -1], [1, 0]], t=[[1, 1], [0, 1]])", "3*vector", "dual(vector)"),
}


def program_of(theory, inputs, outputs, more="hidden=[6, 6]", lines=""):
    known = THEORIES if theory in ("Rigid", "Galilei", "Tiling", "Light") else ""
    call = f"equivariant(inputs={inputs}, outputs={outputs}, {more})"
    return ad.parse(f"{known} model M of {theory} {{ algebra {call} task regression {lines} }}")


def model_of(*case, **options):
    return program_of(*case, **options).compile()


def draw(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


@torch.no_grad()
def shaken(model):
    """In float64, scaled to lopsided data, and with no weight left at zero."""
    algebra, rng = model.double().algebra, torch.Generator().manual_seed(1)
    rows, targets = (1 + draw(20, n) * draw(n) for n in (algebra.input_size, model.out_size))
    algebra.adapt(rows, targets)
    for weights in model.parameters():
        weights += 0.1 * torch.randn(weights.shape, generator=rng)
    return model, rows[:4] * torch.tensor([[1], [1], [1], [30]])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.sweep
def test_the_network_commutes_with_dense_matrices_of_the_group(case):
    model, rows = shaken(model_of(*CASES[case]))
    outputs = model(rows).detach()
    assert (outputs.std(0) > 1e-6).all()
    sources, targets = (elements_of(model.theory, text) for text in CASES[case][1:])
    for source, target in zip(sources, targets, strict=True):
        moved = model(rows @ torch.tensor(source).T)
        torch.testing.assert_close(moved, outputs @ torch.tensor(target).T, rtol=1e-8, atol=1e-9)
    assert model.ledger["equivariance"].status == "exact"
    assert model(rows[:0]).shape == (0, model.out_size)
    torch.testing.assert_close(model(rows.view(2, 2, -1)), outputs.view(2, 2, -1))


def test_the_unit_of_time_changes_nothing():
    model, rows = shaken(model_of("Light", "2*vector", "scalar"))
    rows, (boost,) = rows / torch.tensor([3e8, 1] * 2), elements_of(model.theory, "2*vector")
    model.algebra.adapt(rows, draw(4, 1))
    assert model(rows).std() > 1e-4
    torch.testing.assert_close(model(rows @ torch.tensor(boost).T), model(rows))


@pytest.mark.parametrize("case", ["boosts", "cards"])
@pytest.mark.sweep
def test_check_passes_the_network_and_fails_a_broken_one(case):
    model = model_of(*CASES[case], more="hidden=[4]")
    assert ad.check(model, pairs=20)["equivariance"].passed
    synthesis = model.algebra.network.fibres.syntheses[-1]
    if case == "cards":
        model.algebra.network.register_forward_hook(lambda _, x, y: y + 0.01 * x[0][:, :1])
    else:
        synthesis.assign(synthesis.exact() + 0.01 * draw(*synthesis.exact().shape))
    assert not ad.check(model, pairs=20)["equivariance"].passed


def cross(rows):
    return torch.linalg.cross(rows[:, :3], rows[:, 3:])


@pytest.mark.parametrize(
    ("case", "unit"),
    [(("SO(3)", "2*vector", "vector"), 1e-6), (("O(3)", "2*vector", "det*vector"), 1e5)],
)
def test_it_learns_a_cross_product_in_any_units(case, unit):
    model, rows = model_of(*case, more="hidden=[8]"), unit * draw(160, 6)
    ad.fit(model, rows[:128], cross(rows[:128]), steps=80, rate=0.05, progress=False)
    wanted = cross(rows[128:])
    assert (model(rows[128:]) - wanted).square().mean() < 0.01 * wanted.var()


def test_a_fast_light_particle_keeps_its_mass():
    model = model_of("Lorentz", "vector", "scalar", more="hidden=[8]")
    masses = torch.linspace(0.1, 0.2, 8, dtype=torch.float64)[:, None]
    at_rest = masses * torch.tensor([1.0, 0, 0, 0])
    fast = torch.hstack([(600**2 + masses**2).sqrt(), torch.tensor([[0, 360, 480]] * 8)])
    model.algebra.adapt(at_rest, masses)
    assert model(at_rest).std() > 1e-4
    torch.testing.assert_close(model(fast.tolist()), model(at_rest), rtol=1e-5, atol=0)


def test_a_bounded_controller_stays_small_on_larger_inputs():
    model = model_of("Cyclic(2)", "4*sign", "sign", more="sign=[[[-1]]]")
    rows = draw(500, 4)
    ad.fit(model, rows, (rows[:, 2:3] + 0.5 * rows[:, 3:]).tanh(), steps=60, progress=False)
    assert model(3 * rows).abs().max() < 5
    assert model(1e9 * rows).isfinite().all()


def test_a_cross_product_keeps_growing_as_a_square(monkeypatch):
    model, rows = model_of("SO(3)", "2*vector", "vector", more="hidden=[8, 8]"), draw(300, 6)
    ad.fit(model, rows, cross(rows), steps=80, rate=0.05, validation=0, progress=False)
    assert (model(10 * rows) - cross(10 * rows)).norm() < 0.5 * cross(10 * rows).norm()
    # On the data, and on those of a later `fit`, the network is left alone.
    ad.fit(model, 3 * rows, cross(3 * rows), steps=1, validation=0, progress=False)
    outputs = model(3 * rows)
    monkeypatch.setattr(model.algebra.network, "extrapolation", None)
    assert torch.equal(model(3 * rows), outputs)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.sweep
def test_an_untrained_network_grows_like_a_low_power(case):
    model = model_of(*CASES[case], more="hidden=[6, 6, 6]").double()
    rows = draw(4, model.algebra.input_size)
    near, far = (model(size * rows).abs().max() for size in (1e3, 1e6))
    assert far < 2 * 1e3**4 * near


@pytest.mark.slow
def test_light_particles_that_may_be_swapped():
    momenta = 30 * draw(200, 2, 3)
    muons = torch.cat([(momenta.square().sum(-1, keepdim=True) + 0.1**2).sqrt(), momenta], -1)
    mass = (muons.sum(1).square() @ torch.tensor([[1.0], [-1], [-1], [-1]]).double()).sqrt()
    model = model_of("product(Sym(2), Lorentz)", "vector[1]*vector[2]", "scalar", "hidden=[24, 24]")
    ad.fit(model, muons.flatten(1), mass, steps=80, progress=False)
    assert (model(muons.flatten(1)) / mass - 1).abs().median() < 0.1


@pytest.mark.parametrize("theory", ["Rigid", "Galilei", "Tiling"])
def test_points_far_from_the_origin_lose_no_digits(theory):
    model = model_of(theory, "3*vector", "scalar + vector").double()
    points, shift = (
        torch.cat([draw(8, 3, 2), torch.ones(8, 3, 1)], -1),
        torch.tensor([1e5, -3e5, 0]),
    )
    near, far = (model((points + each).flatten(1)) for each in (0, shift))
    assert near.std(0)[:3].min() > 1e-4
    far = torch.cat([far[:, :1], far[:, 1:] - far[:, 3:] * shift], 1)
    torch.testing.assert_close(far, near, rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (("Sym(10)", "vector^5", "scalar"), "100,000 dimensions"),
        (("Sym(9)", "vector", "scalar", "hidden=[vector^5]"), "59,049 dimensions"),
        (("O(3)", "2*vector", "vector", f"hidden={[4096] * 32}"), "weights"),
        (("O(3)", "100000*vector", "100000*vector", "hidden=[]"), "weights"),
        (("Sym(40)", "vector^4", "scalar"), "numbers for each example"),
        (("Sym(3)", "vector^12", "vector^12", "hidden=[48]"), "weights"),
        (("Cyclic(2000)", "regular*regular", "scalar", "hidden=[48]"), "192,000,000 weights"),
    ],
)
def test_what_is_too_large_is_refused_before_it_is_allocated(case, message):
    with pytest.raises(AlgebraError, match=message):
        model_of(*case)


@pytest.mark.parametrize("case", ["boosts", "quaternionic", "translations"])
def test_a_saved_model_does_not_depend_on_the_basis_found(case, tmp_path, monkeypatch):
    model, rows = shaken(model_of(*CASES[case]))
    model.save(tmp_path / "run")
    attempt, draws = splitting._attempt, np.random.default_rng(1)
    monkeypatch.setattr(splitting, "_attempt", lambda m, rounds, _: attempt(m, rounds, draws))
    assert torch.equal(ad.load_model(tmp_path / "run")(rows), model(rows))


def test_hidden_spaces_and_given_spaces():
    more = "hidden=[4*scalar + 2*arrow, 3*regular], arrow=representation(dim=2)"
    model = model_of("Sym(3)", "arrow + vector", "arrow", more=more)
    assert ad.check(model, pairs=20)
    linear = model_of("SO(3)", "2*vector", "vector", more="hidden=[]")
    assert sum(weights.numel() for weights in linear.parameters()) == 2


def test_outputs_that_cannot_vary_are_reported():
    with pytest.raises(AlgebraError, match="can only be zero"):
        model_of("O(3)", "3*scalar", "vector")
    with pytest.raises(AlgebraError, match="can only be zero"):
        model_of("O(3)", "2*vector", "det")
    with pytest.raises(AlgebraError, match="can only be constant"):
        model_of("matrices(s=[[0, -1], [1, 0]], t=[[1, 1], [0, 1]])", "vector", "scalar")
    with pytest.raises(AlgebraError, match="the output 2 can only be zero"):
        model_of("O(3)", "vector", "scalar + det")
    with pytest.warns(AlgebraWarning, match="the outputs 2 and 3 can only be zero"):
        model_of("O(2)", "scalar", "vector*vector")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"more": "hiden=[4]"}, "Did you mean `hidden`"),
        ({"more": "hidden=[0]"}, "hidden"),
        ({"more": "hidden=[4], vector=matrices(dim=3)"}, "fixed matrices"),
        ({"lines": "readout linear(out=2)"}, "would break the equivariance"),
    ],
)
def test_what_cannot_be_built_is_refused(options, message):
    with pytest.raises(AlgebraError, match=message):
        model_of("SO(3)", "vector", "vector", **options)


def test_a_wrong_width_shows_the_layout():
    with pytest.raises(AlgebraError, match=r"`2\*vector` in columns 3-8 \(3 numbers each\)"):
        model_of(*CASES["tensors"])(torch.zeros(2, 7))


@pytest.mark.parametrize("case", ["tensors", "translations"])
@pytest.mark.sweep
def test_it_exports(case):
    model, rows = shaken(model_of(*CASES[case], more="hidden=[4]"))
    exported = torch.export.export(model, (rows,)).module()
    torch.testing.assert_close(exported(rows), model(rows))
