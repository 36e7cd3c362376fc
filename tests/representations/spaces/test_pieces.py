import numpy as np
import pytest
from scipy.linalg import block_diag

from algebra_dsl import AlgebraError
from algebra_dsl.representations.balancing import balancing_change
from algebra_dsl.representations.spaces.constraint import require_equivariant
from algebra_dsl.representations.spaces.diagrams import free_atoms
from algebra_dsl.representations.spaces.pieces import Catalogue
from algebra_dsl.representations.spaces.reading import named_spaces, read_space
from algebra_dsl.representations.spaces.space import Atom
from tests.symmetries import generators_of

SL2_3 = "matrices(mod=3, a=[[1, 1], [0, 1]], b=[[1, 0], [1, 1]])"


def pieces_of(atoms):
    rows = Catalogue(list(dict.fromkeys(atoms))).split(atoms).rows
    return " + ".join(
        sorted(f"{len(each)}x{piece.size}{piece.type[0]}" for piece, each in rows.items())
    )


@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize(
    ("theory", "text", "expected"),
    [
        ("Alt(5)", "regular", "1x1r + 3x3r + 3x3r + 4x4r + 5x5r"),
        (SL2_3, "regular", "1x1r + 1x2c + 1x4q + 2x4c + 3x3r"),
        ("SO(3)", "vector^3", "1x1r + 1x7r + 2x5r + 3x3r"),
        ("SO(4)", "vector^2", "1x1r + 1x3r + 1x3r + 1x9r"),
        ("O(6)", "vector^2", "1x15r + 1x1r + 1x20r"),
        ("Lorentz", "vector^2", "1x1r + 1x6c + 1x9r"),
    ],
)
def test_the_pieces_are_those_of_the_textbooks_in_any_basis(theory, text, expected, skewed):
    (atoms,) = read_space(text, named_spaces(theory)).terms
    if skewed:
        size = atoms[0].size
        change = np.eye(size) + np.random.default_rng(0).normal(size=(size, size)) / size**0.5 / 2
        matrices = np.linalg.inv(change) @ atoms[0].matrices() @ change
        atoms = (Atom("skewed", matrices, atoms[0].continuous),) * len(atoms)
    assert pieces_of(atoms) == expected


@pytest.mark.parametrize("shift", [1e-4, 1, 1e3])
def test_a_translation_cannot_be_balanced_however_small(shift):
    turn = block_diag([[0.0, -1], [1, 0]], 1)
    assert balancing_change(np.array([turn, np.eye(3) + shift * np.eye(3, k=2)])) is None


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_a_map_that_is_nearly_equivariant_is_rejected_at_any_scale(scale):
    turns, _ = generators_of("SO(3)", "vector")
    require_equivariant(scale * np.eye(3), turns, [turns])
    with pytest.raises(AlgebraError, match="rounding"):
        require_equivariant(scale * np.diag([1, 1, 1 + 1e-7]), turns, [turns])


@pytest.mark.parametrize(
    ("theory", "text", "free"),
    [
        ("Sym(4)", "vector^2", True),
        ("Sym(3)", "vector^2", False),
        ("Sym(5)", "det*vector^2", False),
        ("Alt(6)", "vector^2", True),
        ("Alt(5)", "vector^2", False),
        ("Alt(30)", "vector", True),
        ("Sym(4)", "vector + regular", False),
        ("permutations(a=(1,2,3,4,5,6,7,8,9,10,11), b=(3,7,11,8)(4,10,5,6))", "vector^3", False),
    ],
)
def test_diagrams_serve_only_where_they_are_a_basis(theory, text, free):
    monomials = list(read_space(text, named_spaces(theory)).terms)
    assert bool(free_atoms(monomials, monomials)) == free


def test_a_space_too_large_to_split_is_refused():
    (atoms,) = read_space("vector^7", named_spaces("O(3)")).terms
    with pytest.raises(AlgebraError, match="2,187 dimensions"):
        pieces_of(atoms)


@pytest.mark.parametrize("unit", [1e-30, 1e-10, 1, 3e8])
@pytest.mark.parametrize(
    ("matrix", "continuous"), [([[0, 1], [1, 0]], 1), ([[1, 1], [0, 1]], 0), ([[0, -1], [1, 1]], 0)]
)
def test_the_maps_do_not_depend_on_the_units_of_the_coordinates(matrix, continuous, unit):
    units, matrix = np.array([1, unit]), np.array(matrix, float)
    atom = Atom("scaled", (matrix * units / units[:, None])[None], continuous)
    catalogue = Catalogue([atom])
    split = catalogue.split((atom,))
    maps = [
        units[:, None] * (columns[0].T @ each)
        for piece, columns in split.columns.items()
        for each in catalogue.maps_from((atom,), piece) / units
    ]
    assert len(maps) == 2
    for each in maps:
        assert np.abs(each @ matrix - matrix @ each).max() < 1e-12 * np.abs(each).max()


def test_a_generator_that_is_nearly_the_identity_is_refused():
    with pytest.raises(AlgebraError, match="too little"):
        pieces_of((Atom("slow", np.diag([1, 1 + 1e-10])[None]),))
