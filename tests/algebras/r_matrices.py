"""R-matrices as they are written in a model block."""

import algebra_dsl as ad

JONES = "[[q, 0, 0, 0], [0, 0, q^2, 0], [0, q^2, q - q^3, 0], [0, 0, 0, q]]"
ALEXANDER = "[[q, 0, 0, 0], [0, 0, 1, 0], [0, 1, q - 1/q, 0], [0, 0, 0, -1/q]]"
SWAP = "[[1, 0, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]"


def written(size, entries):
    rows = (", ".join(entries.get((i, j), "0") for j in range(size)) for i in range(size))
    return "[[" + "], [".join(rows) + "]]"


# Spin 1, for the coloured Jones polynomial. It has three eigenvalues.
SPIN_ONE = written(
    9,
    {
        **dict.fromkeys([(0, 0), (8, 8)], "q^2"),
        **dict.fromkeys([(1, 3), (3, 1), (5, 7), (7, 5), (4, 4)], "1"),
        **dict.fromkeys([(2, 6), (6, 2)], "q^-2"),
        **dict.fromkeys([(3, 3), (7, 7)], "q^2 - q^-2"),
        **dict.fromkeys([(4, 6), (6, 4)], "q - q^-3"),
        (6, 6): "(q^2 - q^-2) * (1 - q^-2)",
    },
)


def model_of(algebra, theory="Braid(4)", clauses="", **options):
    return ad.parse(f"model M of {theory} {{ algebra {algebra}\n {clauses} }}").compile(**options)
