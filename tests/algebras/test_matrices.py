import copy

import pytest
import torch

import algebra_dsl as ad

BLOCKS = [
    "dim=4",
    "dim=4, hidden=[8]",
    "dim=4, activation=tanh",
    "dim=4, hidden=[8, 8], activation=tanh",
    "dim=4, channels=2",
    "dim=4, orthogonal=true",
    "dim=4, channels=2, orthogonal=true, determinant=[-1, 1]",
]


def matrices(arguments, theory="Braid(3)"):
    return ad.parse(f"model M of {theory} {{ algebra matrices({arguments}) }}").compile().double()


@pytest.mark.parametrize("arguments", BLOCKS)
def test_every_block_is_a_learnable_homomorphism_of_the_free_group(arguments):
    model = matrices(arguments)
    s1, s2, word, cancelled, empty = model.represent([[1], [2], [1, -2, 0, 1], [2, 1, -1, -2], []])
    torch.testing.assert_close(word, s1 @ s2.inverse() @ s1)
    torch.testing.assert_close(cancelled, torch.eye(4).double())
    torch.testing.assert_close(empty, torch.eye(4).double())
    assert not torch.allclose(s1 @ s2, s2 @ s1, atol=1e-2)
    model.law_loss().backward()
    assert all(weights.grad.abs().sum() > 0 for weights in model.parameters())


def test_channels_are_blocks_on_the_diagonal():
    model = matrices("dim=6, channels=3")
    inside = torch.block_diag(*[torch.ones(2, 2)] * 3).bool()
    matrix = model.represent(["s1 s2"])[0]
    assert (matrix[~inside] == 0).all()
    torch.testing.assert_close(model(["s1 s2"])[0], matrix[inside])


@pytest.mark.parametrize(
    ("signs", "expected"), [("-1", [-1, -1]), ("[1, -1]", [1, -1]), ("[[-1, -1], -1]", [1, -1])]
)
def test_orthogonal_generators_have_the_chosen_determinant(signs, expected):
    model = matrices(f"dim=6, channels=2, orthogonal=true, determinant={signs}")
    generators = model.represent([[1], [2]])
    torch.testing.assert_close(generators @ generators.mT, torch.eye(6).double().expand(2, 6, 6))
    torch.testing.assert_close(generators.det(), torch.tensor(expected).double())


def test_a_monoid_generator_can_become_singular():
    text = "monoid Null = <p, q | p p = p, q q = q>\nmodel M of Null { algebra matrices(dim=2) }"
    model = ad.parse(text).compile()
    target = torch.tensor([[1.0, 0.0], [0.0, 0.0]])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    (model.represent(["p"])[0] - target).square().sum().backward()
    optimizer.step()
    torch.testing.assert_close(model.represent(["p p"])[0], target)
    with pytest.raises(ad.AlgebraError, match="-1 is not a letter"):
        model(torch.tensor([[-1]]))


def test_only_a_monoid_may_use_an_activation_that_is_not_odd():
    with pytest.raises(ad.AlgebraError, match="`relu` is not odd"):
        matrices("dim=4, hidden=[8], activation=relu")
    text = "monoid B = <p, q | p q = 1>\nmodel M of B { algebra matrices(4, activation=relu) }"
    assert ad.parse(text).compile()(["p q"]).shape == (1, 16)


def test_all_spellings_of_a_batch_agree():
    model = matrices("dim=3")
    expected = model(torch.tensor([[1, -2], [0, 0]]))
    for words in (["s1 s2^-1", "1"], [[1, -2], []], torch.tensor([[1, -2], [0, 0]]).numpy()):
        torch.testing.assert_close(model(words), expected)


@pytest.mark.parametrize(
    "words", [torch.tensor([[3]]), torch.tensor([[-3]]), torch.tensor([1]), torch.ones(1, 2), ["t"]]
)
def test_bad_words_are_refused(words):
    with pytest.raises(ad.AlgebraError):
        matrices("dim=3")(words)


def test_terms_are_evaluated_with_variables_and_large_powers():
    model = matrices("dim=3, orthogonal=true")
    s1, s2 = model.represent([[1], [2]])
    expected = torch.linalg.matrix_power(s1, -100_001) @ s2 @ s1
    torch.testing.assert_close(model.evaluate("s1^-100001 x", x=["s2 s1"])[0], expected)


def test_pinned_generators_stay_exact_through_casts_copies_and_state_dicts():
    model, fresh = matrices("dim=2"), matrices("dim=2")
    basis = torch.tensor([[1.0, 0.3], [0.7, 2.0]]).double()
    shears = torch.tensor([[[1.0, 1], [0, 1]], [[1, 0], [-1, 1]]]).double()
    model.algebra.pin((basis @ shears @ basis.inverse())[:, None])
    fresh.load_state_dict(copy.deepcopy(model).float().state_dict())
    assert fresh.ledger["braid"].status == "exact"
    assert not fresh.algebra.learns
    lhs, rhs = fresh.float().double().represent(["s1 s2 s1", "s2 s1 s2"])
    torch.testing.assert_close(lhs, rhs, rtol=0, atol=1e-13)
    fresh.load_state_dict(matrices("dim=2").state_dict())
    assert fresh.ledger["braid"].status == "regularized"


def test_pinning_wrong_matrices_does_not_make_a_law_exact():
    model = matrices("dim=2")
    model.algebra.pin(model.algebra.tables()[0][1:3])
    model.update_ledger()
    assert model.ledger["braid"].status == "checked"
