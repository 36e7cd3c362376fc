"""`let`, and the parameters and bases of models. Each is compared with the text written out."""

import json

import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.cli import main


@pytest.mark.parametrize(
    ("named", "plain"),
    [
        ("let n = 1 + 2 group G = <a | a^(2*n)>", "<a | a^6>"),
        ("group G = Braid(n) let n = m + 1; let m = 2", "Braid(3)"),
        ("let w = ab group G = <a, b | w^2, w(b a), [w, a]>", "<a, b | (ab)^2, ab(ba), [ab, a]>"),
        ("let w = a b^-1\nlet v = w w\ngroup G = <a, b | v^a>", "<a, b | (a b^-1 a b^-1)^a>"),
        ("let k = [2, 3] group G = <a, b | a^k[1], b^len(k)>", "<a, b | a^2, b^2>"),
        ("let r = 2 group G = <r, f | r^3, f^2>", "<r, f | r^3, f^2>"),
        ("let a = 5 group G extends Cyclic(6) { law r: a^2 }", "Cyclic(6) { law r: a^2 }"),
        ("let n = 9 let m = n group H(n) = <a | a^n, a^m> group G = H(3)", "<a | a^3, a^9>"),
        (
            "group G extends Free(2) { let w = x[i]^2 law r: w for i in [j] let j = 2 }",
            "Free(2) { law r: x2^2 }",
        ),
        ("let p = (1, 2, 3) group G = permutations(a=p)", "permutations(a=(1, 2, 3))"),
        ("let R = [[0, -1], [1, 0]] group G = matrices(a=R^2)", "matrices(a=diag(-1, -1))"),
        ("let c = 5e-1 lie G = <X, Y | [X, Y] = c Y>", "lie <X, Y | [X, Y] = Y/2>"),
        ("group G { generators let, a law r1: let a = a }", "<x, a | x a = a>"),
    ],
)
def test_a_name_stands_for_its_text(named, plain):
    written = f"group G extends {plain}" if "{" in plain else plain
    found, expected = ad.parse(named).theory("G"), ad.theory(written)
    assert [law.equations for law in found.laws] == [law.equations for law in expected.laws]
    assert found.given_by == expected.given_by


DOUBLING = "let w0 = a " + " ".join(f"let w{k + 1} = w{k} w{k}" for k in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("let a = b let b = a group G = Cyclic(a)", "defined by itself: a -> b -> a"),
        ("let n = 1 let n = 2", "`n` is declared twice"),
        ("theory T { op f(x) -> Real law a(x): f(x) <= 1e-3 }", "let small = 1e-3"),
        ("ring R = <a | a^2 = 1e30>", "has no exponent"),
        ("theory T { op f(x) -> Real law a(x): f(x) <= pi }", "3.1416"),
        ("let n 3", "needs a name, `=` and a value"),
        ("let n = 3 +\nlet m = 2", "1:12: error: the value of this `let` ends too soon"),
        ("let w = a b group G = Cyclic(w)", "`w` names a word"),
        ("let b = 2 group G = <a, b | a^b>", "both an element and a `let`"),
        ("let w = a c\ngroup G = <a, b | w>", "1:11: error: `c` is not a generator"),
        ("group G { generators x, y let w = x y law r(x): w x = x w }", "Rename the variable"),
        (f"{DOUBLING} group G = <a | w40>", "limit"),
        ("model M(size) of Cyclic(2) { algebra matrices(size) }", "needs a name and a default"),
        ("model M extends N { } model N extends M { }", "M -> N -> M"),
        ("model M extends Braid(3) { }", "write `model M of ...`"),
        ("model M(k=1) of Sym(3) { algebra matrices(k) } model N extends M(j=2) { }", "`j`"),
        ("model M(k=1) of Sym(3) { algebra matrices(k) } model N(k=2) extends M(2*k) { }", "twice"),
    ],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(ad.AlgebraError, match=message.replace("(", r"\(")):
        ad.parse(text)


MODELS = """
let width = 2 * 4
model Sweep(size=width, pull=0.1, n=4) of Braid(n) {
  algebra matrices(dim=size)
  regularize all with weight=pull
  check far
  readout linear(out=3)
  train epochs=5, rate=0.5
}
model Big(size=2*size) extends Sweep { train steps=10  regularize far with weight=2*pull }
model Other extends Sweep(pull=1/2) of Sym(3) { let k = size + 1  readout mlp(out=k) }
model Last extends Other { algebra matrices(dim=k) }
"""


def test_a_model_takes_arguments_and_the_lines_of_its_base():
    program = ad.parse(MODELS)
    sweep, big, other, last = map(program.compile, program.model_names)
    assert (sweep.feature_size, sweep.ledger.weights()) == (64, {"braid": 0.1})
    assert (big.feature_size, big.ledger.weights()) == (256, {"braid": 0.1, "far": 0.2})
    assert (big.settings.steps, big.settings.rate, big.out_size) == (10, 0.5, 3)
    assert (other.out_size, other.ledger.weights()) == (9, {"braid": 0.5, "square": 0.5})
    assert last.feature_size == 81
    given = program.compile("Big", arguments={"size": torch.tensor(2), "pull": "width/2", "n": 5})
    assert given.arguments == {"size": 2, "pull": 4, "n": 5}
    assert (given.feature_size, given.theory.name) == (4, "Braid(5)")
    with pytest.raises(ad.AlgebraError, match="Did you mean `size`"):
        program.compile("Sweep", arguments={"sise": 2})
    with pytest.raises(ad.AlgebraError, match="<argument size>:1:6: error: `dim` must be a whole"):
        program.compile("Sweep", arguments={"size": 0.5})


def test_a_name_stands_in_a_premise_an_extent_and_a_coefficient():
    texts = [
        "theory T {{ op f(x) law p(x): f(x) <= x when f({0}) <= x }}",
        "theory T extends Monoidal {{ op m() -> Hom[{1}, 1] }}",
        "ring T = <e | e^2 = {1} e>",
    ]
    for text in texts:
        named = ad.parse("let w = f(x) let k = 2 " + text.format("w", "k")).theory("T")
        assert str(named) == str(ad.parse(text.format("f(x)", 2)).theory("T"))


@pytest.mark.parametrize("formula", ["product=x + y", "x + y", "product=sum"])
def test_an_argument_of_an_operation_wins_in_its_formula(formula):
    text = f"let x = 2 let sum = x + y model M of Semigroup {{ algebra vectors(x, {formula}) }}"
    model = ad.parse(text).compile()
    assert model.evaluate("a * a", a=torch.full((1, 2), 5.0)).tolist() == [[10, 10]]


def test_spaces_and_algebras_can_be_named_and_given():
    program = ad.parse("""let V = vector + scalar
        model E(out=V) of O(3) { algebra equivariant(inputs=2*V, outputs=out, hidden=[V]) }
        model B(p=1, q=1) of Sym(4) { algebra blocks(p, q) }""")
    model = program.compile("E", arguments={"out": "vector"})
    assert model(torch.randn(2, 8)).shape == (2, 3)
    assert ad.check(model, pairs=4)["equivariance"].passed
    parts = {"p": "representation(dim=4)", "q": "representation(dim=3)"}
    assert program.compile("B", arguments=parts).represent(["s1"]).shape == (1, 7, 7)


def test_names_come_from_used_files_and_the_saved_model_records_them(tmp_path, capsys):
    (tmp_path / "base.alg").write_text(MODELS + "let w = a c")
    (tmp_path / "own.alg").write_text('use "base.alg" model Own extends Big { }')
    path, folder = str(tmp_path / "own.alg"), tmp_path / "saved"
    assert main(["explain", path, "--set", "size=3", "--set", "pull = 1e-2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["arguments"] == {"size": 3, "pull": 0.01, "n": 4}
    assert main(["explain", path, "--set", "size=3", "--set", "size=4"]) == 2
    assert "`size` two values" in capsys.readouterr().err
    ad.load(path).compile(arguments={"size": 3}).save(folder)
    assert (ad.load_model(folder).arguments["size"], ad.load_model(folder).feature_size) == (3, 9)
    assert main(["explain", str(folder), "--set", "size=4"]) == 2
    with pytest.raises(ad.AlgebraError, match=r"base\.alg:13:11: error: `c` is not a generator"):
        ad.load(path).theory("<a | w>")
