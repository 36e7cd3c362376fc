"""Reading and printing groups that are given by permutations or matrices."""

import cmath
from fractions import Fraction

import numpy as np
import pytest
import sympy

import algebra_dsl as ad
from algebra_dsl.syntax import parse_theory
from tests.given_groups import MODULAR, SMALL, SQUARE, puzzle
from tests.syntax.reading import assert_refused

BOOSTS = "lie Boosts = matrices(K=[[0, 1], [1, 0]], discrete=[[[1, 0], [0, -1]]])"


@pytest.mark.parametrize(
    "text",
    [
        *SMALL,
        MODULAR,
        BOOSTS,
        "permutations(degree=9, a=(1,2))",
        "matrices([[cos(1), -sin(1)], [sin(1), cos(1)]])",
        "matrices([[0.123456789, 0], [0, exp(2*pi*I/7)]])",
        "Alt(2)",
        "O(4)",
        "Lorentz",
        "product(O(2), Sym(3))",
        f"free_product(Alt(4), {MODULAR})",
        "group S { generators a law order: a^4 = 1 action a = (1,2) }",
    ],
)
def test_a_theory_reads_back_from_its_text(text):
    theory = parse_theory(text)
    again = parse_theory(str(theory))
    assert (again, again.presented, again.acts_by) == (theory, theory.presented, theory.acts_by)


def test_laws_that_do_not_define_the_group_read_back_as_such():
    again = parse_theory(str(puzzle("Pocket")))
    assert (again, again.presented) == (puzzle("Pocket"), False)


@pytest.mark.parametrize(
    "text",
    [
        "permutations(a=(1,2,3), b=(1,2))",
        "permutations(a=(1 2 3), b=(1 2)(3))",
        "permutations((1..3), (1,2))",
        "permutations([2, 3, 1], [2, 1, 3])",
        "permutations([[1, 2, 0], [1, 0, 2]])",
        "permutations((0,1,2), (0,1))",
        "permutations((1,2)*(1,3), (1,2))",
        "Group((1,2,3), (1,2))",
        "Group([(1,2,3), (1,2)])",
        "group G { generators a = (1,2,3), b = (1,2) }",
    ],
)
def test_spellings_of_the_same_permutations(text):
    assert parse_theory(text).given_by.generators == ((1, 2, 0), (1, 0, 2))


@pytest.mark.parametrize(
    ("text", "marked", "words"),
    [
        ("permutations(a=(1,2,1))", "1", "the cycle repeats the point 1"),
        ("permutations(a=(1,2)(2,3))", "2", "an earlier cycle repeats the point 2"),
        ("permutations(a=[1, 3, 3])", "3", "repeats the point 3"),
        ("permutations(a=[1, 2, 7])", "7", "can't hold the point 7"),
        ("permutations(a=(1,10001))", "10001", "limit of 10,000 points"),
        ("permutations(a=[1, 0], b=[2, 1])", "[2, 1]", "counts its points from 1"),
        ("matrices(a=[[1, 2], [2, 4]])", "[[1, 2], [2, 4]]", "singular"),
        ("matrices(mod=6, a=[[2]])", "[[2]]", "singular mod 6"),
        ("matrices(mod=6, a=[[1/2]])", "[[1/2]]", "no integer mod 6"),
        ("matrices(a=[[1, 2], [2]])", "[2]", "rows differ in length"),
        ("matrices(a=[[1]], b=eye(2))", "eye(2)", "has size 2"),
        ("matrices(a=eye(65))", "eye(65)", "from 1 to 64 rows"),
        ("matrices(a=[[pi]])", "[[pi]]", "only in an angle"),
        ("lie L = matrices(a=unit(2, 1, 2), b=unit(2, 2, 1))", "unit(2, 2, 1)", "not closed"),
        ("lie L = matrices(a=eye(2), b=2*eye(2))", "2*eye(2)", "a combination"),
        ("matrices(a=unit(2, 1, 2), discrete=[[[0, 1], [1, 0]]])", "[[0, 1], [1, 0]]", "keep the"),
        ("matrices(a=eye(2), discrete=[unit(2, 1, 1)])", "unit(2, 1, 1)", "singular"),
        ("group G { generators a law r: a^2 = 1 action a = (1,2,3) }", "a = (1,2,3)", "law `r`"),
        ("group G { generators a = (1,2,3) law r: a^2 = 1 }", "G", "break the law `r`"),
        (f"group G extends {MODULAR} {{ law r: a = b }}", "G", "would be lost"),
        ("S5", "S5", "`Sym(5)`"),
        ("A5", "A5", "`Alt(5)`"),
        ("D4", "D4", "of order 8.\nWhere the number is the order, as in GAP, write `Dihedral(2)`"),
        ("Icosahedral", "Icosahedral", "`Alt(5)` for the rotations"),
        ("SO(3, 1)", "SO(3, 1)", "`Lorentz`"),
        ("SL(2, 7)", "SL", "matrices(mod="),
    ],
)
def test_a_fault_is_marked(text, marked, words):
    assert_refused(text, marked, words)


def test_an_action_is_inherited_only_while_it_holds():
    assert parse_theory("group G extends Sym(3) { law r: (s1 s2)^6 = 1 }").acts_by is not None
    assert parse_theory("group G extends Sym(3) { law r: s1 = s2 }").acts_by is None


def test_a_further_law_makes_a_quotient_of_a_small_group():
    assert ad.Engine(parse_theory(f"group G extends {SQUARE} {{ law q: r^2 = 1 }}")).order() == 4


def test_a_users_own_definition_wins_over_the_new_names():
    program = ad.parse("group Alt(n) = Cyclic(n)  group matrices(n) = Free(n)")
    assert program.theory("Alt(5)") == ad.theory("Cyclic(5)")
    assert program.theory("matrices(2)") == ad.theory("Free(2)")


@pytest.mark.parametrize(
    "formula",
    ["sqrt(15)/4", "cos(2*pi/7)^3", "1/(1 + sqrt(2))", "exp(1/2)*sin(3)", "sqrt(-3)*cosh(2) + 1"],
)
def test_an_exact_entry_has_its_value(formula):
    entry = parse_theory(f"matrices([[1, {formula}], [0, 1]])").given_by.generators[0][0][1]
    assert cmath.isclose(complex(entry), complex(sympy.sympify(formula)), rel_tol=1e-12)


@pytest.mark.parametrize(
    "formula",
    ["cos(1)^2 + sin(1)^2", "4*cos(pi/5) - sqrt(5)", "8*cos(pi/9)*cos(2*pi/9)*cos(4*pi/9)"],
)
def test_an_identity_between_entries_is_seen(formula):
    assert parse_theory(f"matrices([[{formula}]])").given_by.generators == (((1,),),)


def test_arrays_give_the_theory_that_the_text_gives():
    square = {"r": np.array([[0, -1], [1, 0]]), "f": [[1.0, 0], [0, Fraction(-1)]]}
    assert ad.matrix_group(square) == parse_theory(SQUARE)
    assert ad.matrix_group([[[1, 8], [0, 1]]], mod=7).given_by.generators == (((1, 1), (0, 1)),)
    for generators in (np.array([[1, 2, 0], [1, 0, 2]]), [[(1, 2, 3)], "(1,2)"]):
        assert ad.permutation_group(generators) == parse_theory("permutations((1,2,3), (1,2))")


@pytest.mark.parametrize(("order", "dtype"), [(5, np.float64), (17, np.float64), (12, np.float32)])
def test_a_float_is_read_as_the_formula_that_rounds_to_it(order, dtype):
    cos, sin = np.cos(2 * np.pi / order), np.sin(2 * np.pi / order)
    assert ad.Engine(ad.matrix_group(np.array([[[cos, -sin], [sin, cos]]], dtype))).order() == order


@pytest.mark.parametrize("entry", [0.12345678912345678, np.nan, np.inf])
def test_a_float_that_is_no_known_number_is_refused(entry):
    with pytest.raises(ad.AlgebraError, match="the entry"):
        ad.matrix_group([[[entry]]])


def in_a_random_basis(dtype=np.float64):
    own, rng = ad.find_representation(ad.theory("O(3)")), np.random.default_rng(0)
    basis, mixing = rng.normal(size=(2, 3, 3))
    generators, discrete = (basis @ x @ np.linalg.inv(basis) for x in (own.matrices, own.discrete))
    return np.tensordot(mixing, generators, 1).astype(dtype), discrete


def test_a_lie_group_takes_floats_that_are_closed():
    generators, discrete = in_a_random_basis()
    theory = ad.lie_group(generators, discrete)
    found = ad.find_representation(parse_theory(str(theory)))
    assert found.theory == theory
    assert found.residual < 1e-10
    np.testing.assert_allclose(found.matrices, generators, atol=1e-12)
    np.testing.assert_allclose(found.discrete, discrete, atol=1e-12)


def test_floats_that_are_only_nearly_closed_are_refused():
    with pytest.raises(ad.AlgebraError, match=r"not closed(.|\n)*more digits"):
        ad.lie_group(in_a_random_basis(np.float32)[0])


def test_irrational_coefficients_are_rounded_but_not_excused():
    theory = ad.lie_group(ad.find_representation(ad.theory("SO(3)")).matrices / np.sqrt(2))
    assert "[a, b] = 0.70710678118655 c" in str(theory)
    with pytest.raises(ad.AlgebraError, match="break the bracket"):
        parse_theory(str(theory).replace("0.70710678118655 c", "0.7071068 c"))


@pytest.mark.parametrize("cycles", ["(123)", "(12)(34)", "(12)*(23)", "(123)(4)"])
def test_cycles_without_commas_are_refused(cycles):
    assert_refused(f"permutations((1,2), {cycles})", cycles, "Put commas")
    assert_refused(f"G := Group({cycles});", cycles, "Put commas", "gap")
    with pytest.raises(ad.AlgebraError, match="Put commas"):
        ad.permutation_group([cycles])


def test_a_fixed_point_may_have_several_digits():
    every = "".join(f"({point})" for point in range(1, 13))
    assert ad.Engine(ad.permutation_group(["(1,2)(12)", every])).order() == 2
