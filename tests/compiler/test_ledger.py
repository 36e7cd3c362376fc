import pytest
import torch

import algebra_dsl as ad

RENAMED_GROUP = """
theory Symmetry {
  op then(x, y) as &
  op rest()
  op undo(x)
  law flat(a, b, c): a & (b & c) = (a & b) & c
  law still(a): rest() & a = a
  law back(a): undo(a) & a = rest()
  generators a, b
  law twist: a & b = b & a
}
model M of Symmetry { algebra matrices(dim=3) }
"""


def compile_model(*lines, theory="Sym(4)", seed=0):
    body = "\n".join(["algebra matrices(dim=3)", *lines])
    return ad.parse(f"model M of {theory} {{\n{body}\n}}").compile(seed=seed).double()


def statuses(model):
    return {name: entry.status for name, entry in model.ledger.items()}


def squared_error(model, law):
    relations = [relation for relation in model.theory.relations if relation.law == law]
    return sum(
        (model.represent([relation.lhs]) - model.represent([relation.rhs])).square().sum()
        for relation in relations
    )


def test_axioms_are_exact_and_relations_are_regularized_by_default():
    assert statuses(compile_model()) == {
        "associativity": "exact",
        "identity": "exact",
        "inverse": "exact",
        "far": "regularized",
        "braid": "regularized",
        "square": "regularized",
    }


def test_a_renamed_copy_of_group_compiles_like_the_original():
    model = ad.parse(RENAMED_GROUP).compile()
    assert statuses(model) == {
        "flat": "exact",
        "still": "exact",
        "back": "exact",
        "twist": "regularized",
    }
    torch.testing.assert_close(model.evaluate("undo(a) & b"), model.represent([[-1, 2]]))


def test_a_law_is_not_exact_for_being_named_like_an_axiom():
    text = "group G {\n generators a, b\n law associates(x, y): x y = y x\n}\n"
    model = ad.parse(text + "model M of G { algebra matrices(dim=3) }").compile()
    assert model.ledger["associates"].status == "regularized"
    assert model.law_loss() > 0


def test_the_law_loss_weighs_each_law_and_keeps_its_schedule():
    model = compile_model(
        "regularize braid with weight=0.5, every=3", "check far", "regularize all with weight=2"
    )
    braid, square = 0.5 * squared_error(model, "braid"), 2 * squared_error(model, "square")
    assert model.ledger["far"].status == "checked"
    torch.testing.assert_close(model.law_loss(), braid + square)
    torch.testing.assert_close(model.law_loss(step=3), braid + square)
    torch.testing.assert_close(model.law_loss(step=4), square)


def test_a_long_relation_is_penalised_like_a_short_one():
    text = "group C {\n generators a\n law cycle: a^%d = 1\n}\n"
    text += "model M of C { algebra matrices(dim=3, orthogonal=true) }"
    for order in (5, 500):
        model = ad.parse(text % order).compile().double()
        torch.testing.assert_close(model.law_loss(), squared_error(model, "cycle"))


def test_a_law_with_an_empty_range_may_be_named():
    assert "far" not in compile_model("regularize far, braid", theory="Braid(3)").ledger


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("exact braid", "`braid` cannot be exact: the generators are learned"),
        ("exact all", "cannot be exact"),
        ("regularize brade", "Did you mean `braid`"),
        ("regularize braid with wieght=1", "Did you mean `weight`"),
        ("regularize braid with weight=-1", "at least 0"),
        ("regularize braid, braid", "twice"),
        ("readout mpl(out=1)", "Did you mean `mlp`"),
        ("readout mlp(hidden=[8])", "needs `out`"),
        ("readout mlp(hidden=[60000, 60000], out=1)", "limit"),
        ("task clasification", "Did you mean `classification`"),
        ("train epoch=3", "Did you mean `epochs`"),
    ],
)
def test_faults_point_at_their_line(line, message):
    with pytest.raises(ad.AlgebraError, match=message) as caught:
        compile_model(line)
    assert caught.value.span.line == 3


def test_a_seed_fixes_the_weights_and_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    first, again, other = (compile_model("readout linear(out=2)", seed=s) for s in (1, 1, 2))
    assert torch.equal(torch.get_rng_state(), before)
    assert torch.equal(first(["s1"]), again(["s1"]))
    assert not torch.equal(first(["s1"]), other(["s1"]))


def test_a_bias_free_readout_is_positively_homogeneous():
    readout = compile_model("readout mlp(hidden=[8], out=2, bias=false)").readout
    features = torch.linspace(-1, 1, 9).double()
    torch.testing.assert_close(readout(7 * features), 7 * readout(features))


def test_prefixes_are_the_outputs_of_the_shorter_words():
    model, word = compile_model("readout linear(out=2)"), [1, -2, 3, 1]
    torch.testing.assert_close(model.prefixes([word])[0], model([word[:n] for n in (1, 2, 3, 4)]))


def test_a_seed_is_not_taken_for_the_name_of_a_model():
    program = ad.parse("model M of Cyclic(2) { algebra matrices(dim=2) }")
    with pytest.raises(ad.AlgebraError, match="name of a model"):
        program.compile(0)
