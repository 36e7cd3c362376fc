"""`act` and `states`, against the matrices that `represent` gives."""

import math
from functools import cache

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import algebra_dsl as ad
from algebra_dsl import AlgebraError
from tests.algebras.r_matrices import JONES
from tests.simulated_device import DEVICE, SimulatedDevice

FREE, MONOID = "Free(2)", "monoid <a, b |>"
GIVEN = "representation(a=[[2, 1], [0, 1]], b=[[1, -1], [1, 1]])"
COMPLEX = "representation(a=[[I, 1], [0, 1]], b=[[1, 0], [I, 2]])"
WITH_LOGARITHMS = {
    "matrices": ("<a, b |>", "matrices(dim=10, channels=2)"),
    "orthogonal": (FREE, "matrices(dim=20, hidden=[3], orthogonal=true)"),
    "monoid": (MONOID, "matrices(dim=5, scale=0.2)"),
    "rotations": (FREE, "rotations(dim=6)"),
    "given": ("<a, b |>", GIVEN),
    "complex blocks": ("<a, b |>", f"blocks({COMPLEX}, rotations(dim=2))"),
    "lie": ("T(2)", "representation()"),
}
WITH_LETTERS = {
    "reflections": (FREE, "matrices(dim=5, determinant=[1, -1])"),
    "finite": ("Sym(3)", "representation()"),
    "local": ("Braid(3)", f"local(R={JONES}, q=learned(complex, 2))"),
    "automaton": (FREE, "automaton(states=5)"),
}
MODELS = WITH_LOGARITHMS | WITH_LETTERS


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def build(theory, algebra, **options):
    return ad.parse(f"model M of {theory} {{ algebra {algebra} }}").compile(**options)


@cache
def built(name):
    return build(*MODELS[name]).double()


def words_of(model, *shape):
    return torch.randint(0 if model.theory.kind == "monoid" else -2, 3, shape)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("own", "shared"), [((3,), (3,)), ((3,), (2, 4, 1)), ((2, 1), (3,)), ((), ())]
)
@pytest.mark.sweep
def test_act_is_the_matrix_times_the_vector(name, own, shared):
    model = built(name)
    words, vectors = words_of(model, *own, 4), normal(*shared, model.algebra.dim)
    matrices = model.represent(words.reshape(-1, 4)).unflatten(0, (*own, 1))[..., 0, :, :]
    expected = (matrices @ vectors.to(matrices)[..., None])[..., 0]
    found = model.act(words, vectors)
    assert_close(found, expected)
    if weights := list(model.parameters())[:1]:
        assert_close(*(torch.autograd.grad(x.real.sum(), weights) for x in (found, expected)))
    assert_close(model.act(words[..., :0], vectors), vectors.to(found).expand_as(found))


@pytest.mark.parametrize("name", MODELS)
def test_states_are_the_start_times_each_prefix_and_can_be_carried_on(name):
    model = built(name)
    words, start = words_of(model, 3, 7), normal(model.algebra.dim)
    matrices = torch.stack([model.represent(words[:, : end + 1]) for end in range(7)], 1)
    expected = start.to(matrices) @ matrices
    assert_close(model.states(words, start), expected)
    assert_close(model.states(words[:, 6:], expected[:, 5]), expected[:, 6:])
    assert model.states(words[:, :0], start).shape == (3, 0, len(start))
    assert model.states(words[:0], start).shape == (0, 7, len(start))


@pytest.mark.parametrize("name", WITH_LOGARITHMS)
def test_a_row_is_the_exponential_of_a_combination_of_logarithms(name):
    from scipy.linalg import expm, logm

    model, rows = built(name), normal(2, 3, 2)
    logs = np.stack([logm(x) for x in model.represent([[1], [2]]).detach().numpy()])
    matrices = torch.from_numpy(expm(np.tensordot(rows.numpy(), logs, 1)))
    vectors = normal(40, 2, 3, model.algebra.dim)
    expected = (matrices @ vectors.to(matrices)[..., None])[..., 0]
    assert_close(model.act(rows, vectors), expected)
    assert_close(model.act(rows, vectors[0]), expected[0])
    start = vectors[0, :, 0]
    last = start.to(matrices)[:, None] @ matrices[:, 0] @ matrices[:, 1] @ matrices[:, 2]
    assert_close(model.states(rows, start)[:, -1:], last)


def test_a_polished_model_takes_rows_too():
    model = build(FREE, "matrices(dim=5)").double()
    rows, start = normal(2, 3, 2), normal(5)
    before = model.states(rows, start)
    model.algebra.pin(model.algebra.generator_blocks())
    assert_close(model.states(rows, start), before)
    model.algebra.pin(torch.eye(5).expand(2, 1, 5, 5))
    assert_close(model.states(rows, start), start.expand(2, 3, 5))


def test_a_table_multiplies_distributions():
    model = build("Cyclic(3)", "table(size=3)")
    ad.fit(model, progress=False)
    words = torch.tensor([[1, 1, 0, -1, 1]])
    states = model.states(words, model.represent(["1"]))
    assert_close(states[:, -1], model.represent(words))
    assert_close(model.act("a a", torch.eye(3)), model.act("a^-1", torch.eye(3)))


def test_a_transported_group_moves_latents_through_its_flow():
    model = build(FREE, "transport(matrices(dim=2, orthogonal=true), dim=5)").double()
    for weights in model.parameters():
        weights.data += 0.2 * torch.randn(weights.shape)
    words, latents = words_of(model, 3, 4), normal(2, 3, 5)
    assert_close(model.act(words, latents)[1], model.act(words, latents[1]))
    # An orthogonal matrix moves a row as its inverse moves a column.
    assert_close(model.states(words, latents[0])[:, -1], model.act(-words.flip(1), latents[0]))
    assert_close(model.act([[1.0, 0.0]], latents), model.act([[1]], latents))
    assert "relative_position" not in model.ledger


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("rotations", lambda m: m.act(torch.ones(4, 3), torch.ones(6)), r"floats \[\.\.\., 2\]"),
        ("rotations", lambda m: m.act(torch.arange(9), torch.ones(9, 6)), "positions .* floats"),
        ("rotations", lambda m: m.act(torch.ones(4, 2), torch.ones(4, 5)), r"\[\.\.\., 6\]"),
        ("rotations", lambda m: m.act(torch.ones(4, 2), torch.ones(3, 6)), "are broadcast"),
        ("rotations", lambda m: m.states(torch.ones(4, 2), torch.ones(6)), r"\[batch, length, 2\]"),
        ("rotations", lambda m: m.states([1, 2], torch.ones(6)), r"letters \[batch, length\]"),
        ("rotations", lambda m: m.states([[1], [2]], torch.ones(3, 6)), r"\[6\] or \[batch, 6\]"),
        ("rotations", lambda m: m.states([[True]], torch.ones(6)), "not torch.bool"),
        ("reflections", lambda m: m.act([0.5, 0.5], torch.ones(5)), "has no principal one"),
        ("finite", lambda m: m.act([0.5, 0.5], torch.ones(2)), "`s1` has no principal one"),
        ("automaton", lambda m: m.act([0.5, 0.5], torch.ones(5)), "between its letters"),
    ],
)
def test_what_does_not_fit_is_explained(name, call, message):
    with pytest.raises(AlgebraError, match=message):
        call(built(name))


class Layer(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model, self.encode = model, nn.Linear(3, 2)

    def forward(self, words, inputs, vectors):
        rows = self.encode(inputs)
        outputs = [self.model.states(x, vectors[:, 0]) for x in (words, rows)]
        outputs += [self.model.act(x, vectors) for x in (words[0, :, None], rows, rows[:1, :1])]
        return ad.scan(torch.add, torch.cat(outputs, -1))


def layer_and_inputs(name):
    model = build(*MODELS[name])
    vectors = torch.randn(3, 3, model.algebra.dim)
    return Layer(model), (words_of(model, 3, 3), torch.randn(3, 3, 3), vectors)


@pytest.mark.parametrize("name", ["matrices", "rotations"])
@pytest.mark.sweep
def test_export(name):
    layer, inputs = layer_and_inputs(name)
    batch = {0: torch.export.Dim("batch", min=2)}
    shapes = [batch] * 3 if name == "rotations" else None  # An open batch takes seconds to trace.
    exported = torch.export.export(layer, inputs, dynamic_shapes=shapes)
    assert "algebra_dsl" not in exported.graph_module.code
    more = [torch.cat([each.flip(1)] * (2 if shapes else 1)) for each in inputs]
    assert_close(exported.module()(*more), layer(*more), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["matrices", "rotations", "given"])
@pytest.mark.sweep
def test_compile(name):
    layer, inputs = layer_and_inputs(name)
    torch.compiler.reset()
    outputs = torch.compile(layer, fullgraph=True, backend="eager")(*inputs), layer(*inputs)
    slopes = (torch.autograd.grad(x.sum(), [*layer.parameters()]) for x in outputs)
    assert_close(*zip(outputs, slopes, strict=True), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["orthogonal", "rotations", "given", "lie"])
def test_autocast_and_devices(name):
    layer, (words, inputs, vectors) = layer_and_inputs(name)
    model, rows, expected = layer.model, inputs[..., :2].bfloat16(), layer(words, inputs, vectors)
    with torch.autocast("cpu"):
        states, moved = model.states(rows, vectors[:, 0]), model.act(rows, vectors.bfloat16())
    assert_close(states, model.states(rows.float(), vectors[:, 0]))
    assert_close(moved, model.act(rows.float(), vectors.bfloat16().float()).bfloat16())
    with SimulatedDevice():
        found = layer.to(DEVICE)(*(each.to(DEVICE) for each in (words, inputs, vectors)))
        assert found.device == DEVICE
        assert_close(found.cpu(), expected, rtol=1e-4, atol=1e-4)


class TestVocabularies:
    @pytest.mark.parametrize(
        "algebra",
        [
            "matrices(dim=5)",
            "matrices(dim=5, hidden=[4], determinant=-1)",
            "blocks(rotations(dim=2), matrices(dim=5))",
        ],
    )
    def test_a_few_letters_get_the_matrices_of_the_whole_table(self, algebra):
        model = build("Free(300)", algebra).double()
        words, matrices = (
            torch.tensor([[300, -7, 0, 7], [-300, 150, 2, 2]]),
            model.algebra.generator_matrices(),
        )
        table = torch.cat(
            [torch.eye(matrices.shape[-1])[None], matrices, matrices.inverse().flip(0)]
        )
        expected = torch.stack([torch.linalg.multi_dot([*table[word]]) for word in words])
        start, weights = normal(matrices.shape[-1]), [*model.parameters()]
        traced = torch.vmap(model.represent)(words[:, None])[:, 0]
        for found in (
            start @ model.represent(words),
            start @ traced,
            model.states(words, start)[:, -1],
        ):
            assert_close(found, start @ expected)
            slopes = (
                torch.autograd.grad(x.sum(), weights, retain_graph=True)
                for x in (found, start @ expected)
            )
            assert_close(*slopes)

    def test_only_the_letters_in_the_batch_are_touched(self):
        model = build("Free(100000)", "matrices(dim=2)")
        words = torch.tensor([[100_000, -5, 0]])
        sizes = []
        model.algebra.block.register_forward_hook(lambda _, __, logs: sizes.append(len(logs)))
        model(words), model.prefixes(words), model.states(words, [1, 0]), model.act(words, [1, 0])
        assert sizes == [3] * 4
        assert sum(each.numel() for each in model.state_dict().values()) < 400_010

    def test_a_large_one_is_still_pinned_and_loaded(self):
        model, fresh = (build("Free(1100)", "matrices(dim=2)", seed=seed) for seed in (0, 1))
        free = {name: each.clone() for name, each in model.state_dict().items()}
        model.algebra.pin(2 * model.algebra.generator_blocks())
        fresh.load_state_dict(model.state_dict())
        doubled = fresh([[1100]])
        fresh.load_state_dict(free)
        assert_close(doubled, 2 * fresh([[1100]]))


class TestRotary:
    def test_it_is_the_encoding_of_llama(self):
        llama = pytest.importorskip("transformers.models.llama.modeling_llama")
        config = llama.LlamaConfig(hidden_size=32, num_attention_heads=4)
        queries, positions = torch.randn(2, 4, 9, 8), torch.randint(500, (2, 9))
        waves = llama.LlamaRotaryEmbedding(config)(queries, positions)
        expected = llama.apply_rotary_pos_emb(queries, queries, *waves)[0]
        order = torch.arange(8).view(2, 4).T.flatten()  # Llama pairs coordinate k with k + 4.
        model = build("Free(1)", "rotations(dim=8, base=10000)")
        found = model.act(positions[:, None, :, None].float(), queries[..., order])
        assert_close(found, expected[..., order], rtol=1e-4, atol=1e-4)

    def test_given_frequencies_are_angles_and_far_positions_keep_their_digits(self, tmp_path):
        model = build("Free(1)", "rotations(dim=4, frequencies=f)", bind={"f": np.array([1, 0.1])})
        model.save(tmp_path)
        position = 3e6 + 0.25
        expected = [wave(position * f) for f in (1, 0.1) for wave in (math.cos, math.sin)]
        for each in (model, ad.load_model(tmp_path).bfloat16()):
            found = each.act(torch.tensor([position]), torch.tensor([1.0, 0, 1, 0]))
            assert_close(found, torch.tensor(expected))
        assert not list(model.parameters())

    def test_several_axes(self):
        listed = build("Free(2)", "rotations(dim=8, frequencies=[[1, 0.1, 0, 0], [0, 0, 1, 0.1]])")
        for given in ("frequencies=[1, 0.1]", "base=100", "base=100, learned=true"):
            model = build("Free(2)", f"rotations(dim=8, {given})")
            assert_close(model([[1, 2, 2]]), listed([[1, 2, 2]]))
            assert model.algebra.learns == ("learned" in given)

    @pytest.mark.parametrize("given", ["", ", frequencies=dft, period=5"])
    def test_many_generators(self, given):
        model = build("Free(2000)", f"rotations(dim=4{given})")
        assert_close(model.act([2000, 7], torch.eye(4)), model.represent([[7, 2000]])[0].T)

    @pytest.mark.parametrize(
        ("given", "message"),
        [
            ("frequencies=[1, 2, 3, 4]", "2 lists of 4 angles, or 2 that"),
            ("frequencies=[1, I]", "finite real numbers"),
            ("frequencies=[1, 2], period=3", "nothing to add"),
            ("learned=true", "is for angles"),
        ],
    )
    def test_wrong_frequencies_are_explained(self, given, message):
        with pytest.raises(AlgebraError, match=message):
            build("Free(2)", f"rotations(dim=8, {given})")

    @pytest.mark.slow
    def test_fit_finds_a_high_frequency(self):
        model = build("<a | a^9>", "rotations(dim=2) readout linear(out=2)")
        words = torch.randint(-1, 2, (200, 20)) * torch.randint(2, (200, 20)).sign()
        angles = 2 * math.pi * 4 / 9 * words.sum(1)
        targets = torch.stack([angles.cos(), angles.sin()], 1)
        ad.fit(model, words, targets, progress=False)
        assert_close(model(words), targets, rtol=0, atol=0.01)


class TestRelativePosition:
    @pytest.mark.parametrize(
        ("theory", "algebra"),
        [
            MODELS["orthogonal"],
            MODELS["rotations"],
            ("Cyclic(5)", "blocks(representation(a=[2, 3, 4, 5, 1]), rotations(dim=2))"),
            ("SO3", "representation()"),
        ],
    )
    @pytest.mark.sweep
    def test_the_ledger_states_it_and_check_tests_it(self, theory, algebra):
        model = build(theory, algebra)
        assert model.ledger["relative_position"].status == "exact"
        assert ad.check(model, pairs=8)["relative_position"].passed

    @pytest.mark.parametrize("name", ["matrices", "given", "complex blocks", "lie"])
    def test_other_matrices_have_no_such_line(self, name):
        assert "relative_position" not in built(name).ledger

    def test_one_letter_that_stretches_fails_it(self, monkeypatch):
        model = build("Free(40)", "matrices(dim=5, orthogonal=true)")
        move = model.algebra.move
        monkeypatch.setattr(
            model.algebra, "move", lambda w, v: move(w, v) * 1.002 ** (w == -40).sum(-1, True)
        )
        assert not ad.check(model, pairs=8)["relative_position"].passed

    def test_a_law_of_that_name_wins(self):
        text = "group G { generators a law relative_position: a^2 = 1 }"
        model = ad.parse(f"{text} model M of G {{ algebra rotations(dim=2) }}").compile()
        assert model.ledger["relative_position"].status == "regularized"
