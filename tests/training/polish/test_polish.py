import csv
import itertools
import json

import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.training.collapse import collapse_of, separation_penalty
from algebra_dsl.training.polish.long_words import lengthened
from algebra_dsl.training.polish.orders import with_finite_orders
from algebra_dsl.training.polish.readout import linear_fit, noisy_label_loss, vector_fits
from examples.braid3.data import all_words, multiplicities, random_words

SHEARS = torch.tensor([[[1.0, 1], [0, 1]], [[1, 0], [-1, 1]]])
TRIANGLE = "<r, f | r^3, f^2, (r f)^2>"


def model_of(theory, algebra, *lines):
    body = "\n".join([f"algebra matrices({algebra})", *lines])
    return ad.parse(f"model M of {theory} {{\n{body}\n}}").compile()


def with_logs(model, logs, noise=0.0):
    """Set the generators to exp(logs), slightly off."""
    codes = model.algebra.block.codes
    wobble = torch.randn(codes.shape, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        codes.copy_(torch.as_tensor(logs).view_as(codes) + noise * wobble)
    return model


def near_shears(*lines, noise=1e-3):
    return with_logs(model_of("Braid(3)", "dim=2", *lines), SHEARS - torch.eye(2), noise)


def relation_error(model):
    model = model.double()
    return max(
        (model.represent([r.lhs]) - model.represent([r.rhs])).abs().max()
        for r in model.theory.relations
    )


def test_projection_makes_the_relations_exact_and_survives_saving(tmp_path):
    model = near_shears()
    before = model.represent([[1], [2]]).detach()
    assert not ad.check(near_shears("check braid")).passed
    assert ad.polish(model).applied
    assert model.ledger["braid"].status == "exact"
    assert model.law_loss() == 0
    torch.testing.assert_close(model.represent([[1], [2]]), before, atol=1e-2, rtol=0)
    model.save(tmp_path)
    loaded = ad.load_model(tmp_path)
    assert loaded.ledger["braid"].status == "exact"
    assert relation_error(loaded) < 1e-12


def test_orthogonal_channels_stay_orthogonal():
    model = model_of(TRIANGLE, "dim=4, channels=2, orthogonal=true, determinant=[[1, 1], [-1, -1]]")
    turn = [[0.0, 2.1], [0.0, 0.0]]
    assert ad.polish(with_logs(model, [[turn] * 2] * 2, noise=1e-2)).applied
    assert relation_error(model) < 1e-12
    generators = model.represent([[1], [2]])
    torch.testing.assert_close(generators @ generators.mT, torch.eye(4).double().expand(2, 4, 4))


def test_a_projection_that_would_collapse_is_refused():
    model = with_logs(model_of(TRIANGLE, "dim=3"), torch.zeros(2, 3, 3), noise=0.1)
    before = model(["r f"])
    result = ad.polish(model)
    assert not result.applied
    assert "collapse" in result.message
    assert torch.equal(model(["r f"]), before)
    assert {entry.status for entry in model.ledger.values()} == {"exact", "regularized"}


def test_a_projection_that_hurts_validation_is_refused():
    model = near_shears("readout linear(out=2)", "task regression", noise=0.1)
    words = all_words(4)
    targets = model(words).detach()  # These tell the two sides of the braid relation apart.
    result = ad.polish(model, words, targets)
    assert not result.applied
    assert "hurt validation" in result.message
    assert torch.equal(model(words), targets)


@pytest.mark.parametrize("bias", ["true", "false"])
def test_a_linear_readout_is_refitted_together_with_the_generators(bias):
    model = near_shears(f"readout linear(out=1, bias={bias})", "task regression")
    truth = near_shears(noise=0).double()
    words, longer = all_words(4), random_words(50, 12, seed=0)
    assert ad.polish(model, words, truth(words).detach()[:, 1]).applied
    torch.testing.assert_close(model.double()(longer)[:, 0], truth(longer)[:, 1], atol=1e-3, rtol=0)


def test_a_classifier_is_refitted_around_the_projection():
    model = near_shears("readout linear(out=2)", "task classification")
    words = all_words(4)
    labels = (near_shears(noise=0)(words)[:, 1] > 0.5).long()
    assert ad.polish(model, words, labels).applied
    assert torch.equal(model(words).argmax(1), labels)


@pytest.mark.slow
def test_the_braid_example_extrapolates_from_6_letters_to_40():
    model, words = ad.load("examples/braid3/model.alg").compile(), all_words(6)
    ad.fit(model, words, [multiplicities(word) for word in words], polish=True, progress=False)
    longer = random_words(500, 40, seed=1)
    right = model(longer).round() == torch.tensor([multiplicities(word) for word in longer])
    assert right.float().mean() >= 0.99
    assert relation_error(model) <= 1e-10


def test_the_closed_form_gives_the_published_labels(data_folder):

    with (data_folder / "words" / "braid3.csv").open() as file:
        rows = list(csv.reader(file))[1:]
    assert len(rows) == len(all_words(6))
    assert all(multiplicities(json.loads(word)) == tuple(map(int, rest)) for word, *rest in rows)


def test_collapse_is_named_only_where_the_group_itself_is_larger():
    diagonal = torch.diag_embed(torch.tensor([[0.5, -0.5], [1.0, 0.2]]))
    assert "trivial" in collapse_of(with_logs(near_shears(), torch.zeros(2, 2, 2)))
    assert "abelian" in collapse_of(with_logs(near_shears(), diagonal))
    assert collapse_of(near_shears()) is None
    assert collapse_of(with_logs(model_of("<x, y | [x, y]>", "dim=2"), diagonal)) is None


def test_the_separation_penalty_holds_off_the_collapse_of_the_law_loss():
    def collapse_after_training(weight):
        model = model_of("<a, b | a^3, b^3, (a b)^3>", "dim=3, orthogonal=true, scale=0.2")
        optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
        for _ in range(200):
            optimizer.zero_grad()
            (model.law_loss() + weight * separation_penalty(model)).backward()
            optimizer.step()
        return collapse_of(model)

    assert "trivial" in collapse_after_training(0)
    assert collapse_after_training(100) is None


def compiled(text, name="M"):
    return ad.parse(text).compile(name)


def statuses(model):
    return {entry.status for entry in model.ledger.values()}


GRID = """
model Axes of Free(2) { algebra matrices(dim=3) }
model M of Grid { algebra directional(beside=Axes.x1, above=Axes.x2) }"""
SUMS = "product=x + y, identity=0, inverse=-x"


@pytest.mark.parametrize(
    "text",
    [
        "model M of Braid(3) { algebra local(R=learned(real)) }",
        "model M of Braid(3) { algebra local(R=learned(complex)) }",
        "model M of Cyclic(16) { algebra rotations(dim=4) }",
        f"model M of <a, b | a^2 = b^3> {{ algebra vectors(dim=3, {SUMS}) }}",
        f"model M of <a, b | a b^2> {{ algebra transport(vectors(dim=4, {SUMS})) }}",
        "model M of <a | a^4> { algebra representation(a=[[0, t], [1, 0]], t=learned(real)) }",
        "model M of FreeAbelian(2) { algebra transport(matrices(dim=2), dim=4) }",
        GRID,
    ],
)
@pytest.mark.sweep
def test_every_algebra_with_constants_is_made_exact_and_saved_so(text, tmp_path):
    model = compiled(text)
    free = {name: each.clone() for name, each in model.state_dict().items()}
    assert "regularized" in statuses(model)
    assert ad.polish(model).applied
    model.save(tmp_path)
    loaded = ad.load_model(tmp_path, dtype=torch.float64)
    assert statuses(loaded) == {"exact"}
    assert all(law.passed for law in ad.check(loaded, pairs=16).laws)
    assert ad.polish(loaded).applied
    model.load_state_dict(free)
    assert "regularized" in statuses(model)


@pytest.mark.parametrize(
    "text",
    [
        "model M of Braid(3) { algebra local(R=learned(real)) }",
        "model M of Cyclic(16) { algebra rotations(dim=4) }",
        f"model M of <a, b | a b^2> {{ algebra vectors(dim=3, {SUMS}) }}",
    ],
)
@pytest.mark.parametrize("size", [1, 1e-9])
def test_pinned_constants_that_miss_a_law_are_not_called_exact(text, size):
    model = compiled(text).double()
    ad.polish(model)
    constants = model.algebra.constants()
    noise = torch.randn(constants.shape, generator=torch.Generator().manual_seed(0))
    scale = size if "rotations" not in text else 1
    model.algebra.pin(scale * (constants + 1e-4 * noise))
    model.update_ledger()
    assert "checked" in statuses(model)


def noisy_shears(noise):
    """Shears beside two dimensions that break the relation, grow, and are read by nothing."""
    model = model_of("Braid(3)", "dim=4", "readout linear(out=1)", "task regression")
    spare = torch.tensor([[[0.4, 0.3], [0, 0.1]], [[-0.2, 0], [0.5, 0.3]]])
    logs = [torch.block_diag(*pair) for pair in zip(SHEARS - torch.eye(2), spare, strict=True)]
    with_logs(model, torch.stack(logs), 1e-3)
    with torch.no_grad():
        model.readout[0].weight.copy_(torch.eye(16)[1:2])
    words = all_words(4)
    errors = noise * torch.randn(len(words), generator=torch.Generator().manual_seed(0))
    return model, words, near_shears(noise=0)(words).detach()[:, 1] + errors


def test_dimensions_that_the_examples_do_not_use_are_dropped():
    model, words, targets = noisy_shears(0.1)
    assert ad.polish(model, words, targets).applied
    longer = random_words(200, 16, seed=0)
    truth = near_shears(noise=0)(longer)[:, 1]
    assert (model(longer)[:, 0] - truth).square().mean() < 0.01 * truth.var()
    assert torch.linalg.matrix_rank(model.features(longer), rtol=1e-5) == 5


def test_a_generator_of_nearly_finite_order_is_rounded_to_it():
    model = model_of("Free(1)", "dim=2", "readout linear(out=3)", "task classification")
    near = torch.tensor([[[[0, -1.02], [1, -1.1]]]]).double()
    *_, rounded = with_finite_orders(model.algebra, near)
    torch.testing.assert_close(rounded[0, 0].matrix_power(3), torch.eye(2).double())
    assert not list(with_finite_orders(model.algebra, 3 * rounded))


@pytest.mark.parametrize("theory", ["Braid(3)", "monoid <a, b | a a = a, a b = b a>"])
def test_lengthened_words_are_longer_and_equal(theory):
    theory, words = ad.theory(theory), torch.tensor([[1, 2, 0], [2, 1, 1]])
    longer = lengthened(words, theory)
    assert (longer != 0).sum(1).min() >= 12
    assert all(map(ad.Engine(theory).equal, words.tolist(), longer.tolist()))


@pytest.mark.parametrize("side", ["row", "column"])
def test_labels_that_follow_one_point_are_right_on_elements_that_were_never_seen(side):
    orders = torch.tensor([*itertools.permutations(range(4))])
    matrices = torch.eye(4).double()[orders]
    labels = (matrices if side == "row" else matrices.mT)[:, 0].argmax(1)
    seen = torch.randperm(24, generator=torch.Generator().manual_seed(0))[:14].repeat(10)

    def loss(logits):
        return noisy_label_loss(logits, labels[seen])

    blank = torch.zeros(len(seen), 4).double()
    linear, _ = linear_fit(matrices[seen].flatten(1), blank, False, loss, 50)
    answers = [matrices.flatten(1) @ x.T for x in vector_fits(matrices[seen], linear, loss, 50)]
    assert answers[side == "column"].argmax(1).equal(labels)
