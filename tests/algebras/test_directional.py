import itertools
import random

import pytest
import torch

import algebra_dsl as ad

GRID = """
model Axes of <x, y | [x, y]> {{ algebra {axes} }}
model Image of Grid {{
  algebra directional(beside=Axes.x, above=Axes.y{options})
  {demand}
}}
"""
LINE = """
theory Text {
  sort Run[n]
  op then(p: Run[a], q: Run[b]) -> Run[a+b] as |
  law flat(p, q, r): (p | q) | r = p | (q | r)
  law swaps(p, q): p | q = q | p
}
model Time of Free(1) { algebra AXES }
model Image of Text { algebra directional(then=Time.GENERATOR) }
""".replace("GENERATOR", ad.theory("Free(1)").generators[0])
VIDEO = """
theory Clip {
  sort Box[w, h, t]
  op beside(p: Box[a, h, t], q: Box[b, h, t]) -> Box[a+b, h, t] as |
  op above(p: Box[w, a, t], q: Box[w, b, t]) -> Box[w, a+b, t] as /
  op before(p: Box[w, h, a], q: Box[w, h, b]) -> Box[w, h, a+b] as &
  law in_time(p, q, r, s): (p | q) & (r | s) = (p & r) | (q & s)
}
model Axes of <x, y, t | [x, y], [x, t], [y, t]> { algebra AXES }
model Image of Clip { algebra directional(beside=Axes.x, above=Axes.y, before=Axes.t) }
"""


def compile_image(text):
    return ad.parse(text).compile("Image").double()


def grid_model(axes="rotations(dim=8)", options="", demand=""):
    return compile_image(GRID.format(axes=axes, options=options, demand=demand))


def cells_of(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def plain_fold(model, cells):
    """Rotate each cell's vector into place, one at a time."""
    algebra = model.algebra
    matrices = algebra.operators.generator_matrices()
    shape = cells.shape[1 : 1 + len(matrices)]
    total = 0
    for place in itertools.product(*map(range, shape)):
        vector = cells[(slice(None), *place)].reshape(len(cells), -1) @ algebra.lift
        for matrix, steps in zip(matrices, reversed(place), strict=True):
            vector = vector @ torch.linalg.matrix_power(matrix, steps).T
        total = total + vector
    return total


@pytest.mark.parametrize("axes", ["rotations(dim=6)", "matrices(dim=6, channels=2)"])
@pytest.mark.parametrize(
    ("text", "shape"),
    [
        (LINE, (3, 7)),
        (GRID.format(axes="AXES", options="", demand=""), (9, 3, 5)),
        (GRID.format(axes="AXES", options="", demand=""), (1, 5, 3)),
        (GRID.format(axes="AXES", options=", channels=3", demand=""), (2, 3, 4, 3)),
        (VIDEO, (2, 3, 2, 5)),
        (VIDEO, (1, 3, 1, 1)),
    ],
    ids=["line", "full table", "separable", "channels", "video", "thin video"],
)
def test_embedding_and_gradient_equal_the_plain_fold(axes, text, shape):
    model = compile_image(text.replace("AXES", axes))
    cells = cells_of(*shape)
    fast, plain = model.represent(cells).vector, plain_fold(model, cells)
    torch.testing.assert_close(fast, plain)
    weights = list(model.parameters())
    torch.testing.assert_close(
        torch.autograd.grad(fast.square().sum(), weights),
        torch.autograd.grad(plain.square().sum(), weights),
    )


def random_bracketing(model, cells, rng):
    _, height, width = cells.shape
    if height == width == 1:
        return model.represent(cells)
    axis = rng.choice([axis for axis in (1, 2) if cells.shape[axis] > 1])
    parts = cells.tensor_split([rng.randrange(1, cells.shape[axis])], dim=axis)
    p, q = (random_bracketing(model, part, rng) for part in parts)
    return model.evaluate("p / q" if axis == 1 else "p | q", p=p, q=q)


@pytest.mark.parametrize("seed", range(12))
def test_every_bracketing_gives_the_embedding_of_the_whole(seed):
    model, cells = grid_model(), cells_of(2, 3, 4)
    tile = random_bracketing(model, cells, random.Random(seed))
    assert tile.extents == (4, 3)
    torch.testing.assert_close(tile.vector, plain_fold(model, cells))
    torch.testing.assert_close(model(tile), model(cells))


@pytest.mark.parametrize(("width", "height"), [(4, 6), (5, 3)])
def test_the_dft_setting_equals_torch_fft(width, height):
    axes = f"rotations(dim={2 * width * height}, frequencies=dft, period=[{width}, {height}])"
    model, cells = grid_model(axes), cells_of(2, height, width)
    across, down = model.algebra.operators.frequencies.exact().long()
    assert len(set(zip((across % width).tolist(), (down % height).tolist(), strict=True))) == (
        width * height
    )
    ours = torch.view_as_complex(model.represent(cells).vector.unflatten(1, (-1, 2)))
    torch.testing.assert_close(ours, torch.fft.fft2(cells)[:, down, across])
    assert not list(model.parameters())


def test_interchange_follows_the_commutation_of_the_axes():
    rotations, matrices = grid_model(demand="exact all"), grid_model("matrices(dim=8)")
    assert rotations.ledger["interchange"].status == "exact"
    assert rotations.law_loss() == 0
    assert {name: entry.status for name, entry in matrices.ledger.items()} == {
        "rows": "exact",
        "columns": "exact",
        "interchange": "regularized",
    }
    assert matrices.law_loss() > 0
    with pytest.raises(ad.AlgebraError, match=r"`interchange` cannot be exact.*x and y commute"):
        grid_model("matrices(dim=8)", demand="exact all")


def test_check_passes_rotations_and_fails_untrained_matrices():
    assert ad.check(grid_model()).passed
    assert not ad.check(grid_model("matrices(dim=8)")).passed


def test_the_regularizer_teaches_matrices_the_interchange_law():
    model = grid_model("matrices(dim=4, orthogonal=true)")
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        for _ in range(200):
            optimizer.zero_grad()
            model.law_loss().backward()
            optimizer.step()
    assert ad.check(model).passed


def test_a_law_that_moves_tiles_is_not_exact():
    ledger = compile_image(LINE.replace("AXES", "rotations(dim=4)")).ledger
    assert (ledger["flat"].status, ledger["swaps"].status) == ("exact", "regularized")


def test_mismatched_extents_are_both_shown():
    with pytest.raises(ad.AlgebraError, match=r"Tile\[4, 2\] and Tile\[4, 3\]"):
        grid_model().evaluate("p | q", p=cells_of(1, 2, 4), q=cells_of(1, 3, 4))


@pytest.mark.parametrize("shape", [(3, 4), (1, 2, 3, 4), (1, 0, 3)])
def test_cells_of_the_wrong_shape_are_refused(shape):
    with pytest.raises(ad.AlgebraError, match=r"\[batch, h, w\]"):
        grid_model()(cells_of(*shape))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Axes.y", "Axes.z", "not a generator"),
        ("Axes.y", "Axes", "generator of another model"),
        ("Axes.x", "Image.x", "built from itself"),
        ("Axes.x", "Axis.x", "Did you mean `Axes`"),
        (", above=Axes.y", "", "needs `above`"),
        ("of Grid", "of Lattice", "theory of tiles"),
        ("dim=8", "dim=7", "must be even"),
        ("dim=8", "dim=8, frequencies=dft", "needs `period`"),
        ("dim=8", "dim=10, frequencies=dft, period=2", "only 4 frequencies"),
        ("rotations(dim=8)", "matrices(dim=8)\n exact all\n", "cannot be exact"),
    ],
)
def test_faults_are_named(old, new, message):
    text = GRID.format(axes="rotations(dim=8)", options="", demand="").replace(old, new)
    with pytest.raises(ad.AlgebraError, match=message):
        compile_image(text)


def test_rotations_keep_only_what_commuting_or_their_fixed_angles_give():
    def statuses(algebra):
        text = "group G {\n generators a, b\n law c: a b = b a\n law p: a^4 = 1\n}\n"
        ledger = ad.parse(text + f"model M of G {{ algebra {algebra} }}").compile().ledger
        return ledger["c"].status, ledger["p"].status

    assert statuses("rotations(dim=8)") == ("exact", "regularized")
    assert statuses("rotations(dim=8, frequencies=dft, period=4)") == ("exact", "exact")
    assert statuses("rotations(dim=8, frequencies=dft, period=5)") == ("exact", "checked")
