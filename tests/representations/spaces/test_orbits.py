import pytest

from algebra_dsl.representations.spaces.orbits import count_orbits, in_orbits
from algebra_dsl.representations.spaces.reading import named_spaces, read_space


@pytest.mark.parametrize(
    ("group", "text"),
    [("Sym(3)", "vector^6"), ("Alt(5)", "vector^4"), ("Cyclic(17)", "regular^2")],
)
def test_orbits_are_numbered_breadth_first_since_saved_models_depend_on_it(group, text):
    space = read_space(text, named_spaces(group))
    ((atoms, _),) = space.terms.items()
    moves = space.matrices(len(atoms[0].moves), 0).argmax(-1)
    left, expected = set(range(space.size)), []
    while left:
        orbit = [min(left)]
        for point in orbit:
            orbit.extend(dict.fromkeys(x for x in moves[:, point].tolist() if x not in orbit))
        expected.append(orbit)
        left -= set(orbit)
    terms = in_orbits(space, space)[0].terms
    assert sorted(row for places in terms.values() for row in places.tolist()) == expected
    assert all(
        (row[atom.moves] == moves[:, row]).all() for (atom,), x in terms.items() for row in x
    )
    assert count_orbits(atoms) == len(expected)
