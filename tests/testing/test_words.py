"""Functions of words with an output at each position, with few letters, or with several parts."""

import pytest
import torch
from torch import nn

import algebra_dsl as ad
from algebra_dsl.testing import adapt
from tests.testing import zoo
from tests.testing.zoo import B3, signed_counts, sl2

QUICK = {"pairs": 200, "max_length": 12}
S3 = zoo.table_of(zoo.reflections(2))


def prefixes(words):
    return torch.stack([zoo.product(S3)(words[:, : at + 1]) for at in range(words.shape[1])], 1)


def failed(report):
    return {law.name for law in report.laws if not law.passed}


def test_outputs_at_each_position():
    assert ad.check(prefixes, "Sym(3)", per_position=True, **QUICK).passed
    counts = ad.check(lambda w: w.sign().cumsum(1), "Sym(3)", per_position=True, **QUICK)
    assert failed(counts) == {"square"}

    def right_at_the_end_only(words):
        return prefixes(words)[:, -1:].expand(-1, words.shape[1], -1, -1)

    report = ad.check(right_at_the_end_only, "Sym(3)", per_position=True, **QUICK)
    assert failed(report) == {"causality"}


def test_a_fixed_width_is_read_at_the_end_of_the_word():
    def parity(ids):
        return (1 + torch.arange(8)).expand_as(ids) % 2

    model = adapt(parity, "Sym(3)", {0: 0, 1: 1, 2: 2}, width=8, letters=[1, 2])
    assert ad.check(model, "Sym(3)", per_position=True, pairs=200).passed


@pytest.mark.parametrize("letters", [[1, 2], ["a", "b", "b^-1"], [0, 1, -2]])
def test_only_the_given_letters_are_fed(letters):
    theory, seen = ad.theory("<a, b | a^2, b^3, (a b)^2>"), set()

    def parity(words):
        seen.update(words.unique().tolist())
        return (words.abs() == 1).sum(1) % 2

    assert ad.check(parity, theory, letters=letters, invariances="conjugation", **QUICK).passed
    assert len(seen) == len(letters)
    counts = ad.check(lambda w: (w != 0).sum(1), theory, letters=letters, **QUICK)
    assert {"r1", "r2"} <= failed(counts)


def test_a_relation_that_the_letters_cannot_spell_is_not_passed():
    report = ad.check(lambda w: w.sum(1), "<a, b | a^2 b^-1 a b^-1>", letters=[0, 1, 2], **QUICK)
    assert (report["r1"].verdict, report.passed) == ("untested", False)


def test_each_part_of_an_output_is_judged_on_its_own_scale():
    def model(words):
        return {"large": 1e9 * sl2(words), "more": (None, 1e-9 * signed_counts(words))}

    assert ad.check(lambda w: (sl2(w), w.sign().sum(1)), B3, **QUICK).passed
    report = ad.check(model, B3, **QUICK)
    assert report["braid"].counterexample.part == "['more'][1]"
    assert failed(report) == {"braid"}


@pytest.mark.parametrize("entry", [(48, 1), (49, -1), (60, 0)])
def test_one_wrong_entry_in_a_table_of_states_is_found(entry):
    table = (torch.arange(97)[:, None] + torch.tensor([0, 1, -1])) % 97
    table[entry] += 5

    def state(words):
        states = torch.zeros(len(words), dtype=torch.int64)
        for letters in words.T:
            states = table[states, letters]
        return states

    report = ad.check(state, "Cyclic(97)", pairs=800, max_length=60)
    assert report["identity" if entry[1] == 0 else "inverse"].verdict == "violated"


def test_rates_overall_and_by_length():
    report = ad.check(lambda w: w.sign().sum(1) + (w[:, 9:] != 0).sum(1), B3, pairs=1500)
    law = report["inverse"]
    assert (law.rates[4], law.rates[16], report["braid"].rate) == (0, 1, 0)
    assert 0 < law.rate == law.violations / law.cases < 1
    assert max(point.worst for point in law.growth) >= law.error


class Layered(nn.Module):
    def __init__(self):
        super().__init__()
        self.exact = zoo.ReadOut(zoo.SL2_TABLE, nn.Linear(4, 16))
        self.inner = zoo.Recurrent()
        self.head = nn.Linear(16, 3)

    def forward(self, words):
        return self.head(self.exact(words) + self.inner(words))


def test_the_layer_at_fault_is_named_also_through_a_lambda():
    net = zoo.seeded(Layered)
    options = {"letters": [1, 2], "pairs": 50, "max_length": 8}
    assert ad.check(net, B3, **options).layer == "inner.lstm"
    assert ad.check(lambda w: net(w).softmax(1), B3, **options).layer == "inner.lstm"
    dropped = zoo.ReadOut(zoo.SL2_TABLE, nn.Identity(), nn.Dropout())
    assert ad.check(dropped, B3, **options).layer == "layers.1"


def test_no_layer_is_guessed():
    net = zoo.seeded(Layered)
    net.forward = lambda w: net.head(net.exact(w) + signed_counts(w)[:, :1])
    report = ad.check(net, B3, **QUICK)
    assert report.layer is None
    assert "between the layers" in report.layer_note


def test_a_module_inside_a_lambda_is_left_as_it_was_after_an_error():
    net = zoo.ReadOut(zoo.SL2_TABLE, nn.BatchNorm1d(4))
    with pytest.raises(ad.AlgebraError, match="raised IndexError"):
        ad.check(lambda w: net(w)[:, 9], B3)
    assert net.layers[0].num_batches_tracked == 0


def components(words, strands=None):
    """Of the link that a braid closes to, on its own strands or on a fixed number."""

    def count(word):
        ends = list(range(strands or max(map(abs, word)) + 1))
        for k in map(abs, filter(None, word)):
            ends[k - 1], ends[k] = ends[k], ends[k - 1]
        orbits = [{start} for start in range(len(ends))]
        for _ in ends:
            orbits = [orbit | {ends[at] for at in orbit} for orbit in orbits]
        return len(set(map(min, orbits)))

    return [count(word) for word in words.tolist()]


def test_markov_moves():
    def check(function):
        return ad.check(function, "Braid(4)", invariances="markov", **QUICK)

    def plus_writhe(sign):
        """Unchanged by the stabilisation of this sign only."""
        return lambda w: w.sign().sum(1) - sign * w.abs().amax(1)

    assert check(components).passed
    assert failed(ad.check(components, "Braid(4)", **QUICK)) == {"inverse"}
    assert failed(check(lambda w: components(w, strands=4))) == {"markov"}
    assert check(plus_writhe(1))["markov"].counterexample.reason == "negative stabilisation"
    assert check(plus_writhe(-1))["markov"].counterexample.reason == "positive stabilisation"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per_position": True}, r"\[batch, length, ...\]"),
        ({"letters": [3]}, "not a letter"),
        ({"letters": [1]}, "no law of"),
        ({"invariances": lambda w: w.flip(1)}, "not a function"),
        ({"latents": torch.ones(2, 2)}, "`latents` does not apply"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ad.AlgebraError, match=message):
        ad.check(sl2, B3, **options)
