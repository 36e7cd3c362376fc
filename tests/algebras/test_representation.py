import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.algebras.words import representation

S3 = "<a, b | a^2, b^3, (a b)^2>"
ROTATION = "[[cos(2*pi/3), -sqrt(3)/2], [3^0.5/2, -1/2]]"


def compiled(theory, algebra, clauses="", **options):
    text = f"model M of {theory} {{\n algebra {algebra}\n exact all\n {clauses}\n}}"
    return ad.parse(text).compile(**options)


def test_blocks_of_several_sizes_multiply_as_one_matrix():
    model = compiled("Dihedral(5)", "representation(dim=6)").double()
    assert len(set(model.algebra.blocks)) > 1
    assert {entry.status for entry in model.ledger.values()} == {"exact"}
    first, second = model.algebra.generator_matrices()
    torch.testing.assert_close(model.represent([[1, 2, -1]])[0], first @ second @ first.inverse())


@pytest.mark.parametrize(
    ("algebra", "bind"),
    [
        (f"representation(a=[[1, 0], [0, -1]], b={ROTATION})", {}),
        ("representation(a=permutation([2, 1, 3]), b=permutation([1, 2, 0]))", {}),
        ("representation(a=swap, b=permutation(2, 3, 1))", {"swap": torch.eye(3)[[1, 0, 2]]}),
        (
            "representation(generators=both)",
            {"both": torch.eye(3)[torch.tensor([[1, 0, 2], [1, 2, 0]])]},
        ),
    ],
)
def test_given_matrices_are_verified_and_saved(tmp_path, algebra, bind):
    model = compiled(S3, algebra, bind=bind)
    assert model.algebra.describe()["faithful"].startswith("yes")
    model.save(tmp_path)
    torch.testing.assert_close(ad.load_model(tmp_path).represent(["a b"]), model.represent(["a b"]))


def test_a_saved_model_never_searches_again(tmp_path, monkeypatch):
    model = compiled(S3, "representation")
    model.save(tmp_path)
    monkeypatch.setattr(representation.representations, "find_representation", None)
    assert torch.equal(ad.load_model(tmp_path).represent(["a b"]), model.represent(["a b"]))


@pytest.mark.parametrize(
    ("algebra", "cause"),
    [
        ("representation(dim=1)", "smallest has 2"),
        ("representation(a=permutation([2, 3, 1]), b=permutation([2, 3, 1]))", r"a\^2 = 1 is off"),
        ("representation(a=permutation([2, 2, 1]), b=[[1]])", "each once"),
        ("representation(a=[[1]])", "no matrix is given for `b`"),
        ("representation(a=[[1/0]], b=[[1]])", "not a finite number"),
        ("representation(a=[[sqr(1)]], b=[[1]])", "Did you mean `sqrt`"),
        ("representation(a=mine, b=[[1]])", "bind"),
        ("representation(dim=2, a=[[1]], b=[[1]])", "size 1, not 2"),
        ("representation([[1]], [[1]])", "Name them"),
    ],
)
def test_refusals_point_into_the_model(algebra, cause):
    with pytest.raises(ad.AlgebraError, match=cause) as caught:
        compiled(S3, algebra)
    assert caught.value.span.line == 2


@pytest.mark.parametrize("algebra", ["representation(dim=6)", "matrices(dim=6, channels=2)"])
def test_the_readout_cannot_tell_conjugates_apart(algebra):
    text = (
        f"model M of Sym(4) {{\n algebra {algebra}\n invariant conjugation\n readout mlp(out=3)\n}}"
    )
    model = ad.parse(text).compile().double()
    word, conjugate, other = model([[1, 2], [-3, -1, 1, 2, 1, 3], [1, 3]])
    torch.testing.assert_close(word, conjugate)
    assert not torch.allclose(word, other)
    torch.testing.assert_close(model.prefixes([[1, 2, 3]])[0, 1], word)


def test_the_number_of_powers_can_be_chosen():
    model = compiled(S3, "representation", "invariant conjugation(powers=3)")
    torch.testing.assert_close(model(["b"]).sinh(), torch.tensor([[-1.0, -1.0, 2.0]]))


def test_a_misspelt_invariance_gets_a_suggestion():
    with pytest.raises(ad.AlgebraError, match="Did you mean `conjugation`"):
        compiled(S3, "representation", "invariant conjugaton")


def test_the_ledger_says_when_traces_confuse_inverses():
    def reason(theory, algebra):
        return compiled(theory, algebra, "invariant conjugation").ledger["conjugation"].reason

    assert "from its inverse" in reason("Cyclic(5)", "representation")
    assert "inverse" not in reason("Free(1)", "representation(generators=[[[2]]])")
