"""Whole scripts and pasted sessions: what is passed over, and what the group depends on."""

import shutil
import subprocess

import pytest
from sympy import sstr
from sympy.combinatorics import Permutation, PermutationGroup

from algebra_dsl.errors import AlgebraError
from algebra_dsl.symbolic import Engine
from algebra_dsl.syntax import parse_theory, read_theory
from tests.syntax.reading import refusal, relations

pytestmark = pytest.mark.filterwarnings("error")

START = 'F := FreeGroup("a", "b");; a := F.1;; b := F.2;; n := 3;; r := [a^2, b^3, (a*b)^4];;\n'
GAP_ORDERS = [
    (f'{START}G := F/r; Z1 := Centre(G); Q := Size(G/Z1); Print(Q, ";\\"\\n");', 24),
    (f"{START}G := F/r; Remove(r); n := Size(G); l := List([1..n], i -> i^2);", 24),
    (f"{START}G := F/r; for x in r do if Length(x) > 2 then n := 0; fi; od; H := Group(G.1);", 24),
    (f"{START}k := Length(r); for x in r do Print(x); od; H := Subgroup(F, r); G := F/r;", 24),
    (f"{START}f := function(n) n := 2; return n; end; G := F/[a^n, b];", 3),
    (f"{START}n := Size(F/r); n := 5; G := F/[a^n, b];", 5),
    (f"{START}s := r; Add(s, b); G := F/r;", 2),
    (f"{START}s := ShallowCopy(r); Add(s, b); G := F/Concatenation(r, [Inverse(a)*a]);", 24),
    (f"{START}m := GeneratorsOfMonoid(F); G := F/[m[1]^2, m[2]^4, m[3]^3, m[4]*m[1]^2];", 2),
    (f"{START}m := GeneratorsOfSemigroup(F); G := F/[m[1], m[3]^5, m[4]*m[3]^2];", 5),
    (f"{START}G := FactorGroupFpGroupByRels(F, r);", 24),
    ("G := Group((1,2,3,4), (1,2)); H := Centre(G);", 24),
    ("x := ( 1, 2)( 3, 4);; y := (1,3,5);; G := GroupWithGenerators([x,\n y]);", 60),
    ("G := Group([(1,2,3)*(4,5)*(6,7), ()]);", 6),
    ("G := Group(PermList([2,3,1,5,4]));", 6),
    ("G := Group([[0, 2*3*1/2], [1/3, 0]]);", 2),
    ("G := Group([[0,-1],[1,0]], [[1,0],[0,-1]]);", 8),
    ("G := Group([[0,-1],[1,-1]]);", 3),
    ("G := Group([[[E(3),0],[0,E(3)^2]], [[0,1],[1,0]]]);", 6),
    ("p := 5; G := Group([[1,1],[0,1]]*Z(p)^0, [[1,0],[1,1]]*One(GF(p)));", 120),
    ("G := Group([[[1,1],[0,1]], [[1,0],[1,1]]]*One(ZmodnZ(4)));", 48),
    ("G := Group([[Z(3), 0*Z(3)], [0*Z(3), Z(3)^0]], [[Z(3), Z(3)^0], [Z(3), 0*Z(3)]]);", 48),
    ("G := Group([[Z(7), Z(7)^0], [Z(7)^-2, 0*Z(7)]]);", 6),
    ("G := Group(DiagonalMat([1, E(4)]), 1/Sqrt(2)*[[1,1],[1,-1]]);", 192),
    ("h := [[1,1],[1,-1]]/ER(2);; G := Group(h*DiagonalMat([1, -1]), -IdentityMat(2));", 8),
    ("G := Group(E(8)*[[0,1],[1,0]]*E(3), -[[0,1],[1,0]]);", 48),
    ("G := Group(-PermutationMat((1,2), 4), PermutationMat((1,2,3)*(1,2), 4));", 12),
    ("m := [[1,1],[0,1]]*Z(7)^0;; G := Group(m, TransposedMat(m));", 336),
    ("K := GF(5);; G := Group(Z(5)*IdentityMat(3, K), PermutationMat((1,2,3), 3, K));", 12),
    ("G := Group(One(GF(3))*[[1,1],[0,1]], DiagonalMat([2,1]*Z(3)^0));", 6),
    ("o := One(GF(5));; G := Group([[o, o], [Zero(GF(5)), o]]);", 5),
    ("r := [[0,-1],[1,1]];; G := Group(r^-2, (r + r^-1)*[[0,1],[1,0]]);", 6),
    ("G := Group(E(4)*[[[0,1],[1,0]], [[1,0],[0,-1]]]);", 8),
    ("G := Group([[0,1]*Z(5), Z(5)^0*[1,0]]);", 8),
    ("p := PermutationMat((1,2,3), 3);; G := Group(p*[[0,1,0],[-1,0,0],[0,0,1]]);", 2),
]


def order(text, notation=None):
    return Engine(parse_theory(text, notation)).order()


@pytest.mark.parametrize(("script", "expected"), GAP_ORDERS)
def test_the_group_of_a_gap_script(script, expected):
    assert order(script, "gap") == expected


@pytest.mark.skipif(not shutil.which("gap"), reason="GAP is not installed")
def test_gap_agrees():
    asked = "".join(f'{script}\nPrint("\\n@", Size(G), "\\n");\n' for script, _ in GAP_ORDERS)
    done = subprocess.run(["gap", "-q", "-A", "-T"], input=asked, capture_output=True, text=True)
    found = [int(line[1:]) for line in done.stdout.splitlines() if line.startswith("@")]
    assert found == [expected for _, expected in GAP_ORDERS]


@pytest.mark.parametrize(
    ("rest", "named"),
    [
        ("H := F/r; n := Size(H); G := F/[a^n, b];", "`Size`"),
        ("k := Length(r); w := a^k; G := F/[w, b];", "`Length`"),
        ("s := r; x := Remove(s); G := F/r;", "`Remove`"),
        ("s := r; s[1] := b; G := F/r;", "entry"),
        ("r[Length(r)] := b; G := F/r;", "entry"),
        ("Unbind(r[1]); G := F/r;", "`Unbind`"),
        ("Add(r, Random(F)); G := F/r;", "`Random`"),
        ("for n in [4, 5] do od; G := F/[a^n, b];", "`for`"),
        ("if true then n := 4; fi; G := F/[a^n, b];", "`if`"),
        ("f := function() n := 4; end; n := 3; f(); G := F/[a^n, b];", "`f`"),
        ("f := function() Add(r, b); end; g := function() f(); end; g(); G := F/r;", "`g`"),
        ("H := F/r; f := k -> F/[a^k, b]; G := f(3);", "`f`"),
        ('Read("more.g"); G := F/r;', "`Read`"),
        ("H := F/r; G := F/List([1..2], i -> F.(i)^2);", "`List`"),
        ("G := DerivedSubgroup(F/r);", "`DerivedSubgroup`"),
        ("G := F/r; G := DerivedSubgroup(G);", "`DerivedSubgroup`"),
        ("H := F/r; N := Centre(H); G := H/N;", "`Centre`"),
        ("H := F/r; G := DirectProduct(H, CyclicGroup(2));", "`CyclicGroup`"),
        ("H := F/r; G := WreathProduct(H, H);", "`WreathProduct`"),
        ("H := F/r; G := F/[a^2 b^3];", "unexpected `b`"),
        ("H := F/r; G := FF/r;", "`FF` has not been defined"),
        ("H := F/r; m := GeneratorsOfMonoid(H); G := H/[m[2]];", "`GeneratorsOfMonoid`"),
        ("Size(F/[c]);", "`c` has not been defined"),
        ("G := Group([[1,1],[0,1]]*Z(4)^0);", "`Z(4)`"),
        ("G := Group(a);", "permutation or a matrix"),
    ],
)
def test_what_the_group_depends_on_is_named(rest, named):
    assert named in refusal(parse_theory, START + rest, "gap").message


@pytest.mark.parametrize(
    "session",
    [
        "gap> F := FreeGroup(2);\n<free group on the generators [ f1, f2 ]>\nG := F/[F.1^6, F.2];",
        "F := FreeGroup(2);;\ngap> G := F/[F.1^6,\n F.2^2,\n F.2^3];\n<fp group>\ngap> Size(G);\n6",
        "gap> F := FreeGroup(2);; r := [F.2];\n[ f2 ]\nAdd(r,\n F.1^6);\ngap> G := F/r;",
        "gap> F := FreeGroup(2);; w := F.1\n *F.1^2\n *F.1^3;\nf1^6\nG := F/[w, F.2]",
        "gap> F := FreeGroup(2);; n := 6;; x := rec(n := 1);\nrec( m := 2,\n  n := 1 )\n"
        "gap> Size(F)\ninfinity\ngap> G := F/[F.1^n, F.2];",
        "gap> F := FreeGroup(2);;\r\ngap> Foo(F);\r\n[ 1, 2, \r\nG := F/[F.1^6, F.2];\r\n",
    ],
)
def test_commands_without_a_prompt_are_run_and_output_is_not(session):
    assert order(session, "gap") == 6


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("> F<a,b> := FreeGroup(2);\nG := quo<F | a^2,\n b^3, (a,b)\n>;\n> #G;\n6", 6),
        ("F<a> := FreeGroup(1);\n> G := quo<F | a^4>;\n> G;\nRelations\n  G.1^4 = Id(G)", 4),
        ("G := Group<a | a^4>; H := sub<G | a^2>; for x in [1..2] do print x; end for; #H;", 4),
        ("F<a> := FreeGroup(1); R := [a^6]; S := R; Append(~R, a^4); G := quo<F | R>;", 2),
        ("F<a> := FreeGroup(1); R := [a^6]; S := R; Append(~R, a^4); G := quo<F | S>;", 6),
        ("print #Group<a | a^5>;", 5),
        ("G<x,y> := PermutationGroup< 5 | [2,3,4,5,1], (1,2) >;", 120),
        ("G := sub< Sym(5) | (1,2,3), (1,2)(4,5) >;", 6),
        ("G := MatrixGroup< 2, GF(3) | [1,1,0,1], [[1,0],[1,1]] >;", 24),
        ("G := MatrixGroup< 2, Integers() | [0,-1,1,0] >;", 4),
        ("n := 4; S := Sym(n); n := 3; G := sub<S | (1,2,3), (2,3,4)>;", 12),
        ("G := sub<GL(2, 5) | [1,1,0,1], [1,0,1,1]>;", 120),
        ("K := GF(7); A := Matrix(K, 2, 2, [1,1,0,1]); G := sub<GL(2, K) | A>;", 7),
        ("K := GF(3); G := MatrixGroup<2, K | Matrix([[1,1],[0,1]])>;", 3),
        ("G := PermutationGroup<4 | \\[2,3,4,1], \\[2,1,3,4]>;", 24),
    ],
)
def test_the_group_of_a_magma_script(script, expected):
    assert order(script, "magma") == expected


@pytest.mark.parametrize(
    ("rest", "named"),
    [
        ("n := #H;", "`#`"),
        ("Prune(~R);", "`Prune`"),
        ("R cat:= [a];", "`cat`"),
        ("K<a> := X(H);", "`X`"),
    ],
)
def test_what_a_magma_group_depends_on_is_named(rest, named):
    script = f"F<a> := FreeGroup(1); n := 2; R := [a^4]; H := quo<F | R>; {rest} quo<F | R, a^n>;"
    assert named in refusal(parse_theory, script, "magma").message


@pytest.mark.parametrize(
    "text",
    [
        "F.<a, b> = FreeGroup()\nG = F / [a^3, b^2, a*b*a/b]\nG.order()",
        "F.<a,b> = FreeGroup(2); G.<x,y> = F/(a**3, b**2, a*b*a*~b)  # S3",
        "sage: F = FreeGroup('a,b'); F\nFree Group on generators {a, b}\nsage: a, b = F.gens()\n"
        "sage: G = F.quotient([a^3,\n....:   b^2, a*b*a*b.inverse()])\nsage: G.center().order()\n1",
        "F = FreeGroup(2)\nr = [F.0^3, F.gen(1)^2]\nr.append(F([1, 2, 1, -2]))\n"
        "for w in r:\n    print(w)\n\n    n = 1\nG = F / r\n",
        "Generators:\n   a,b\nRelators:\n   aaa\n   bb\n   abaB",
        "In [1]: Manifold('x').fundamental_group()\r\nOut[1]: \r\nGenerators:\r\n   a,b\r\n"
        "Relators:\r\n   a^3 \r\n   b^2\r\n\r\n   a*b*a*b^-1\r\nIn [2]: 1\r\n",
    ],
)
def test_sage_and_snappy_need_no_flag(text):
    assert relations(text) == [([1, 1, 1], []), ([2, 2], []), ([1, 2, 1, -2], [])]


@pytest.mark.parametrize(
    "rest", ["r += [a]", "r.pop()", "for k in [2]:\n  r.append(a^k)", "r[1 - 1] = a", "s = r = [a]"]
)
def test_a_list_that_sage_changes_is_not_used_as_it_was(rest):
    assert (
        refusal(parse_theory, f"F.<a> = FreeGroup()\nr = [a^4]\n{rest}\nG = F / r").span.line == 3
    )


def test_permutations_in_sage():
    assert order("G = PermutationGroup([[(1,2,3),(4,5)], [(1,2)]])") == 12
    assert order("G = PermutationGroup([(1,3,2), '(1,2)(4,5)'])") == 6


@pytest.mark.parametrize(
    "generators",
    [
        "[Permutation(0, 1, 2), Permutation(3)(0, 1)]",
        "Permutation([1, 0, 2, 3]), Permutation(1, 2, 3)",
        "[Permutation([[0, 1], [2, 3]]), Permutation(0, 2)(1, 3), Permutation(3)]",
    ],
)
def test_the_text_of_a_sympy_group(generators):
    from sympy import combinatorics

    call = f"PermutationGroup({generators})"
    expected = eval(call, vars(combinatorics).copy()).order()
    imports = "from sympy.combinatorics import Permutation, PermutationGroup"
    assert order(call) == order(f"{imports}\nG = {call}") == expected


@pytest.mark.parametrize(
    ("script", "notation", "cause"),
    [
        ("Group([[Z(4), 0*Z(2)], [0*Z(2), Z(2)^0]]);", "gap", "ring"),
        ("Group([[Z(3)]], [[Z(5)]]);", "gap", "different rings"),
        ("G := MatrixGroup<1, GF(3) | Matrix(GF(5), [[2]])>;", "magma", "different rings"),
        ("K := GF(7); R := K / I; G := MatrixGroup<1, R | [3]>;", "magma", "ring"),
        ("G := Group<a | a^2>; G := Sym(4);", "magma", "Sym"),
    ],
)
def test_generators_in_a_place_that_is_not_understood(script, notation, cause):
    with pytest.raises(AlgebraError, match=cause):
        parse_theory(script, notation)


def test_a_variable_picks_the_group():
    script = f"{START}G := F/r; P := Group((1,2,3));"
    assert "could be meant" in refusal(order, script, "gap").message
    assert order(f"{script} h := GroupHomomorphismByImages(G, P);", "gap") == 24
    assert Engine(read_theory(script, "gap", "P")).order() == 3
    assert "no group `n`" in refusal(read_theory, script, "gap", "n").message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Permutation(4)(1, 2, 3)", Permutation(4)(1, 2, 3)),
        ("Permutation(1, 2, 3)", Permutation(1, 2, 3)),
        ("Permutation(3)", Permutation(3)),
        ("Permutation(1, 2)(2, 3)(5, 1)", Permutation(1, 2)(2, 3)(5, 1)),
        ("Permutation([[1, 2], [3, 4]])", Permutation([[1, 2], [3, 4]])),
        ("Permutation([[1, 2], [2, 3], [6]])", Permutation([[1, 2], [2, 3], [6]])),
        ("Permutation([[1, 2]], size=6)", Permutation([[1, 2]], size=6)),
        ("Permutation(2, 3, size=5)", Permutation(2, 3, size=5)),
        ("Permutation([1, 0, 2])(1, 2)", Permutation([1, 0, 2])(1, 2)),
        ("Permutation(1, 2) * Permutation(2, 3)", Permutation(1, 2) * Permutation(2, 3)),
    ],
)
def test_sympys_permutations_keep_their_points(text, expected):
    printed = [sstr(PermutationGroup(expected)), f"PermutationGroup([{expected}])"]
    for script in [f"G = PermutationGroup({text})", *printed * (not expected.is_Identity)]:
        assert parse_theory(script).given_by.generators == (tuple(expected.array_form),)


def test_cycles_in_a_list_count_as_the_program_does():
    script = "G = PermutationGroup([Permutation([(1, 2)])])"
    assert parse_theory(script).given_by.degree == 2
    assert parse_theory(f"from sympy.combinatorics import *\n{script}").given_by.degree == 3


@pytest.mark.skipif(not shutil.which("gap"), reason="GAP is not installed")
def test_the_entries_are_gaps():
    formulas = [
        "PermutationMat((1,2,3), 3)",
        "TransposedMat([[1,2,0],[0,1,3],[0,0,1]]) * DiagonalMat([1,2,3])^-1",
        "2/3 * (IdentityMat(3) + PermutationMat((1,3,2), 3)) / 5",
    ]
    asked = "".join(f'Print({each}, "\\n@");' for each in formulas)
    done = subprocess.run(["gap", "-q", "-A", "-T"], input=asked, capture_output=True, text=True)
    printed = done.stdout.split("@")[:-1]
    ours, gaps = (parse_theory(f"Group({', '.join(x)});", "gap") for x in (formulas, printed))
    assert ours.given_by == gaps.given_by
