"""Our spelling of the groups that people know by other names. These are hints, not theories."""

from __future__ import annotations

import re

from algebra_dsl.syntax.parse.spelling import plain_name

_NUMBERED = re.compile(r"([a-z]+)([0-9]{1,6})([a-z]?)")
_ORTHOGONAL = re.compile(r"s?o[0-9]+")
_FAMILIES = {
    "Sym({})": ("s", "sym", "symmetric", "symmetricgroup", "perm"),
    "Alt({})": ("a", "alt", "alternating", "alternatinggroup"),
    "Cyclic({})": ("c", "z", "zn", "cyclic", "cyclicgroup"),
    "Braid({})": ("b", "braid", "braidgroup"),
    "Free({})": ("f", "free", "freegroup"),
    "SO({})": ("so",),
    "O({})": ("o",),
}
_DIHEDRAL = ("d", "dih", "dihedral", "dihedralgroup")
_SOLIDS = {
    "tetrahedral": ("Alt(4)", "Sym(4)"),
    "octahedral": ("Sym(4)", "product(Sym(4), Cyclic(2))"),
    "icosahedral": ("Alt(5)", "product(Alt(5), Cyclic(2))"),
}
_OTHERS = {
    "product(Cyclic(2), Cyclic(2))": ("v4", "k4", "klein", "klein4", "kleinfour"),
    "<i, j | i^4, i^2 = j^2, j i j^-1 = i^-1>": ("q8", "quaternion", "quaternions"),
    "Lorentz": ("so1,3", "so3,1", "lorentzgroup"),
    "Free(1)": ("z",),
    "SO(2)": ("u1", "circle"),
    "lie SU2 = matrices([[0, I], [I, 0]], [[0, 1], [-1, 0]], [[I, 0], [0, -I]])": ("su2",),
    "lie SL2 = matrices([[1, 0], [0, -1]], [[0, 1], [0, 0]], [[0, 0], [1, 0]])": ("sl2r",),
    "matrices([[1, 1], [0, 1]], [[1, 0], [1, 1]])": ("sl2z",),
}


def our_spelling(written: str) -> str | None:
    """A hint for a name such as `S5`, `A_5`, `D4`, `Z/6` or `Icosahedral`."""
    name = re.sub(r"[\s_(){}/]", "", plain_name(written)).lower()
    for spelling, names in _OTHERS.items():
        if name in names or name.replace(",", "") in names:
            return f"Write `{spelling}`."
    if re.fullmatch(r"(p?[sg]l|su|u|sp|so|o)[0-9]+(,\w+)?", name) and not _ORTHOGONAL.fullmatch(
        name
    ):
        return (
            "Give it by its matrices. SL(2, 5) is `matrices(mod=5, a=[[1, 1], [0, 1]], "
            "b=[[1, 0], [1, 1]])`,\nand a Lie group is `lie G = matrices(...)`."
        )
    if solid := _SOLIDS.get(name.removesuffix("group").replace("hedron", "hedral")):
        return (
            f"Write `{solid[0]}` for the rotations, or `{solid[1]}` with the reflections.\n"
            "For their action on space, give the matrices: `matrices(a=[[...]], b=[[...]])`."
        )
    if (match := _NUMBERED.fullmatch(name)) is None or match[3]:
        return None
    family, number = match[1], int(match[2])
    if family in _DIHEDRAL:
        hint = (
            f"Write `Dihedral({number})` for the symmetries of a regular {number}-gon, "
            f"of order {2 * number}."
        )
        other = f"\nWhere the number is the order, as in GAP, write `Dihedral({number // 2})`."
        return hint + other * (number % 2 == 0)
    spellings = [ours for ours, names in _FAMILIES.items() if family in names]
    return f"Write `{spellings[0].format(number)}`." if spellings else None
