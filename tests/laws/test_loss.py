"""`ad.law_loss` is zero for what keeps the laws, and only for that."""

import pytest
import torch
from torch import nn

import algebra_dsl as ad

EXACT = ad.parse("model M of Sym(4) { algebra representation() }").compile(dtype=torch.float64)
WORDS = torch.randint(1, 4, (256, 9), generator=torch.Generator().manual_seed(0))
PADDED = WORDS * (torch.arange(9) < torch.arange(256)[:, None] % 10)


def loss(*arguments, **keywords):
    return ad.law_loss(*arguments, rng=torch.Generator().manual_seed(0), **keywords)


def fed_words(theory, words, **keywords):
    calls = []
    loss(lambda w: calls.append(w) or w.sum(1).float(), theory, words, **keywords)
    return calls


@pytest.mark.parametrize("words", [WORDS, PADDED, WORDS[:, :1], -WORDS])
@pytest.mark.parametrize("per_position", [False, True])
def test_a_representation_costs_nothing_and_a_count_of_letters_does(words, per_position):
    def count(batch):
        counts = (batch == 1).cumsum(1).double()
        return counts if per_position else counts[:, -1]

    exact = EXACT.prefixes if per_position else EXACT
    assert loss(exact, "Sym(4)", words, per_position=per_position) < 1e-25
    assert loss(count, "Sym(4)", words, per_position=per_position) > 0.1


def test_each_pair_is_equal_in_the_group_and_differs_as_text():
    (batch,) = fed_words("Sym(4)", PADDED)
    left, right = batch.chunk(2)
    engine = ad.Engine(ad.theory("Sym(4)"))
    assert engine.element_keys(left.numpy()) == engine.element_keys(right.numpy())
    assert (left != right).any(1).float().mean() > 0.7


def test_every_law_is_drawn():
    for broken in ("<a, b | a^2, b^3>", "<a, b | a^2, (a b)^3>", "<a, b | b^3, (a b)^3>"):
        model = ad.parse(f"model M of {broken} {{ algebra representation(dim=3) }}").compile()
        words = WORDS.clamp(max=2)
        assert loss(model, broken, words) < 1e-8
        assert loss(model, "<a, b | a^2, b^3, (a b)^3>", words) > 1e-3


def test_only_known_letters_are_fed_and_no_longer_words():
    calls = fed_words("Sym(4)", WORDS)
    assert set(torch.cat([each.ravel() for each in calls]).tolist()) == {1, 2, 3}
    assert max(each.shape[1] for each in calls) == 9
    (batch,) = fed_words("Sym(4)", WORDS, letters=[0, 1, 2, 3, -1])
    assert set(batch.unique().tolist()) == {-1, 0, 1, 2, 3}


def test_a_fault_at_the_last_position_alone_is_felt():
    def late_fault(words):
        outputs = EXACT.prefixes(words)
        return outputs + (torch.arange(words.shape[1]) == 8)[:, None]

    assert loss(late_fault, "Sym(4)", WORDS, per_position=True) > 1e-3


def test_the_parts_of_an_output_add_up_and_the_gradient_trains():
    torch.manual_seed(0)
    net = nn.EmbeddingBag(4, 2, mode="sum")
    alone = loss(net, "Sym(4)", WORDS)
    both = loss(lambda w: {"a": net(w), "b": (net(w), w[:, 0])}, "Sym(4)", WORDS)
    torch.testing.assert_close(both, 2 * alone)
    optimizer = torch.optim.Adam(net.parameters(), 0.1)
    for _ in range(60):
        optimizer.zero_grad()
        ad.law_loss(net, "Sym(4)", WORDS).backward()
        optimizer.step()
    assert loss(net, "Sym(4)", WORDS) < alone / 100


def test_models_and_interpretations_bring_their_own_laws():
    model = ad.parse("model M of Braid(3) { algebra matrices(dim=3) }").compile()
    assert ad.law_loss(model) == model.law_loss() > 0
    latents = torch.randn(16, 3)
    assert (
        ad.law_loss(ad.interpret("Lattice", meet=torch.min, join=torch.max), latents=latents) == 0
    )
    assert ad.law_loss(ad.interpret("Lattice", meet=torch.add, join=torch.max), latents) > 0


@pytest.mark.parametrize(
    ("function", "laws", "inputs", "keywords", "message"),
    [
        (torch.relu, None, None, {}, "no laws of its own"),
        (EXACT, "Sym(4)", None, {}, "needs a batch"),
        (EXACT, "Lattice", WORDS, {}, "has no words"),
        (EXACT, "Sym(4)", WORDS.float(), {}, "integer tensor"),
        (EXACT, "Sym(3)", WORDS, {}, "letter 3"),
        (EXACT, "Sym(4)", WORDS, {"per_position": True, "outputs": 1}, "`outputs` does not"),
        (lambda w: w.sum(1), "Sym(4)", WORDS, {}, "no gradient"),
        (lambda w: w.sum(1).float(), "Sym(4)", WORDS, {"per_position": True}, "batch, length"),
        (EXACT.prefixes, "Sym(4)", WORDS, {}, "per_position=True"),
        (EXACT.prefixes, "Sym(4)", PADDED, {"letters": [9]}, "9"),
        (nn.Embedding(2, 2), "Sym(4)", WORDS, {}, "IndexError"),
    ],
)
def test_faults_name_their_cause(function, laws, inputs, keywords, message):
    with pytest.raises(ad.AlgebraError, match=message):
        ad.law_loss(function, laws, inputs, **keywords)
