"""Every compiled model, and every module of `ad.nn`, is an ordinary torch module."""

import copy
import io
import pickle
from functools import cache, partial
from typing import Any, NamedTuple

import pytest
import torch
from torch import distributed, nn
from torch.distributed.fsdp import fully_shard
from torch.optim import swa_utils

import algebra_dsl as ad
from algebra_dsl.algebras.signatures import ALGEBRAS
from algebra_dsl.nn.modes import seeded
from algebra_dsl.nn.whitening import Spectrum
from tests.algebras.r_matrices import JONES

PLANE = "of <x, y | [x, y]>"
WORDS = torch.tensor([[1, -2, 1], [2, 0, 0]])
DIRECTIONAL = "of Grid { algebra directional(beside=%s.x, above=%s.y)"
CONVOLUTION = "{ algebra convolution(representation(), channels=[4], "
SUMS = "vectors(4, product=x + y, identity=0, inverse=-x)"
EQUIVARIANT = "{ algebra equivariant(hidden=[4], outputs=2*scalar, inputs="
# The start of a model block, and its words or the shape of its inputs.
MODELS = {
    "matrices": (f"{PLANE} {{ algebra matrices(dim=4)", WORDS),
    "polished": (f"{PLANE} {{ algebra matrices(dim=2)", WORDS),
    "representation": (
        "of Sym(3) { algebra representation() exact all invariant conjugation",
        WORDS,
    ),
    "rotations": (f"{PLANE} {{ algebra rotations(dim=4)", WORDS),
    "polished angles": (f"{PLANE} {{ algebra rotations(dim=4)", WORDS),
    "reflections": (f"{PLANE} {{ algebra matrices(dim=2)", WORDS),
    "dft": (f"{PLANE} {{ algebra rotations(dim=6, frequencies=dft, period=7)", WORDS),
    "scalars": (
        f"{PLANE} {{ algebra blocks(matrices(dim=2), "
        "representation(x=[[t, 1], [0, t]], y=[[I, t], [0, I]], t=learned(real)))",
        WORDS,
    ),
    "local": ("of Braid(3) { algebra local(R=learned(complex)) invariant conjugation", WORDS),
    "markov": (
        f"of Braid(3) {{ algebra local(R={JONES}, q=learned(complex, 2)) invariant markov",
        WORDS,
    ),
    "turned tiles": (DIRECTIONAL % ("Turns", "Turns"), (2, 3, 4)),
    "multiplied tiles": (DIRECTIONAL % ("Maps", "Maps"), (2, 3, 4)),
    "transport": (f"{PLANE} {{ algebra transport({SUMS})", WORDS),
    "adapted": (f"{PLANE} {{ algebra transport({SUMS})", WORDS),
    "networks": (f"{PLANE} {{ algebra networks(4, hidden=[4])", WORDS),
    "table": (f"{PLANE} {{ algebra table(size=3)", WORDS),
    "rounded table": (f"{PLANE} {{ algebra table(size=3)", WORDS),
    "automaton": (f"{PLANE} {{ algebra automaton(states=3, labels=4)", WORDS),
    "rounded automaton": (f"{PLANE} {{ algebra automaton(states=3, labels=4)", WORDS),
    "ring": ("of Hecke(3, 2) { algebra matrices(dim=2)", WORDS.abs()),
    "lie": ("of SO3 { algebra matrices(dim=3)", (2, 3)),
    "clouds": (f"of SE2 {CONVOLUTION}neighbours=3)", (2, 6, 2)),
    "sequences": (f"of T(2) {CONVOLUTION}window=3, features=3, lift=learned)", (2, 6, 3)),
    "tensors": (f"of O(2) {EQUIVARIANT}vector + scalar + vector)", (2, 5)),
    "points": (f"of Line {EQUIVARIANT}3*vector)", (2, 6)),
    "sets": (
        "of O(2) { algebra particles(vector, vector, totals=scalar, hidden=4) task potential",
        (2, 3, 4),
    ),
}
# What makes a module, and the shapes of its arguments.
MODULES = {
    "narrow": (lambda: ad.nn.EquivariantLinear("SO(3)", "scalar + vector^2", "vector^2"), (2, 10)),
    "orbits": (lambda: ad.nn.EquivariantLinear("Sym(4)", "vector^2", "vector"), (2, 16)),
    "wide": (lambda: ad.nn.EquivariantLinear("O(2)", "vector^2 + 99*vector", "vector^2"), (2, 202)),
    "flows": (
        lambda: ad.nn.Chain(
            [ad.nn.InvertibleLinear(4), ad.nn.Coupling(4, [4]), ad.nn.DiagonalScale(4)]
        ),
        (2, 4),
    ),
    "cloud layer": (lambda: ad.nn.LiePointConv(ad.theory("SE2"), 1, 2, 3), (2, 6, 2), (2, 6, 1)),
    "sequence layer": (lambda: ad.nn.LieSequenceConv(ad.theory("SO2"), 3, 2, 3), (2, 6, 3)),
    "images": (
        lambda: nn.Sequential(
            ad.nn.GroupConv2d("Cyclic(4)", "vector", "regular + scalar", 3),
            ad.nn.GroupBatchNorm2d("Cyclic(4)", "regular + scalar").eval(),
            ad.nn.GroupPool2d("Cyclic(4)", "regular + scalar"),
            ad.nn.OrbitPool("Cyclic(4)", "regular + scalar"),
        ),
        (2, 2, 4, 4),
    ),
    "perceptron": (lambda: ad.nn.perceptron([3, 4, 2], "tanh"), (2, 3)),
}


class Case(NamedTuple):
    fresh: Any
    """Makes the module anew, with other weights."""
    module: nn.Module
    inputs: tuple
    outputs: torch.Tensor

    def agrees(self, other, tolerance=1e-5):
        """`other` gives the same outputs, in its own dtype, and can be trained."""
        like = next(other.parameters())
        inputs = [each.to(like.dtype) if each.is_floating_point() else each for each in self.inputs]
        outputs = other(*inputs)
        torch.testing.assert_close(outputs.float(), self.outputs, atol=tolerance, rtol=tolerance)
        if isinstance(other, ad.Model):
            assert other.ledger.weights() == self.module.ledger.weights()
            outputs = outputs + other.law_loss()
        outputs.sum().backward()
        assert any(weights.grad is not None for weights in other.parameters())


@cache
@torch.no_grad()
@seeded(0)
def built(name):
    if name in MODULES:
        fresh, *shapes = MODULES[name]
        module = fresh()
    else:
        start, *shapes = MODELS[name]
        readout = "" if "task potential" in start else "readout linear(out=2)"
        program = ad.parse(f"""
            lie Line = matrices(X=[[0, 1], [0, 0]])
            model Turns {PLANE} {{ algebra rotations(dim=4) }}
            model Maps {PLANE} {{ algebra matrices(dim=4) }}
            model M {start} {readout} }}""")
        fresh, module = partial(program.compile, "M", 1), program.compile("M")
    inputs = tuple(torch.randn(each) if isinstance(each, tuple) else each for each in shapes)
    if name == "polished":
        module.algebra.pin(module.algebra.project(module.algebra.generator_blocks())[0])
        module.update_ledger()
    elif name == "polished angles":
        module.algebra.pin(module.algebra.constants().double() + 0.1)
    elif name.startswith("rounded"):
        assert ad.fit(module).metrics["polish"]["applied"]
    elif name == "reflections":
        module.algebra.choose_signs(torch.tensor([1.0, -1.0]))
    elif name == "adapted":
        module.algebra.flow.adapt(Spectrum(torch.randn(20, 4)), 3, 0)
    elif name in ("tensors", "points"):
        module.algebra.adapt(0.5 * torch.randn(30, *shapes[0][1:]), torch.randn(30, 2))
    for weights in module.parameters():
        weights += 0.05 * torch.randn(weights.shape)
    return Case(fresh, module, inputs, module(*inputs))


@pytest.fixture(params=[*MODELS, *MODULES])
def case(request):
    original = built(request.param)
    return original._replace(module=copy.deepcopy(original.module))


def test_the_cases_leave_nothing_out():
    texts = " ".join(text for text, _ in MODELS.values())
    # A model of diagrams takes no inputs, so it has a test of its own below.
    assert [name for name in ALGEBRAS if f"{name}(" not in texts] == ["tensors"]
    made = {type(part) for name in MODULES for part in built(name).module.modules()}
    public = (getattr(ad.nn, name) for name in ad.nn.__all__)
    modules = (each for each in public if isinstance(each, type) and issubclass(each, nn.Module))
    assert all(any(issubclass(kind, each) for kind in made) for each in modules)


def test_a_model_of_diagrams_can_be_copied_and_cast():
    text = "theory T extends Monoidal { op m() -> Hom[2, 1] } model M of T { algebra tensors(2) }"
    model, other = (ad.parse(text).compile(seed=seed) for seed in (0, 1))
    other.load_state_dict(model.state_dict())
    for each in (other, pickle.loads(pickle.dumps(model)), copy.deepcopy(model).double()):
        torch.testing.assert_close(each.evaluate("m").float(), model.evaluate("m"))


def test_copies_agree_and_share_no_weights(case):
    loaded, file = case.fresh().eval(), io.BytesIO()
    loaded.load_state_dict(case.module.state_dict())
    torch.save(case.module, file)
    saved = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for twin in (
        copy.deepcopy(case.module),
        loaded,
        pickle.loads(pickle.dumps(case.module)),
        saved,
    ):
        case.agrees(twin)
    assert all(weights.grad is None for weights in case.module.parameters())


def test_the_mean_of_equal_weights_is_the_same_model(case):
    weights = case.module.state_dict()
    for twin, mean in (
        (case.fresh(), lambda x: 0.3 * x + 0.7 * x),
        (copy.deepcopy(case.module), lambda x: torch.stack([x.float()] * 3).mean(0)),
    ):
        twin.load_state_dict({name: mean(each) for name, each in weights.items()})
        case.agrees(twin)
    for average in (None, swa_utils.get_ema_multi_avg_fn(0.7)):
        for use_buffers in (False, True):
            twin = swa_utils.AveragedModel(case.module, None, None, average, use_buffers)
            for _ in range(3):
                twin.update_parameters(case.module)
            case.agrees(twin.module)


def test_other_precisions_and_devices(case):
    module = case.module
    with torch.autocast("cpu"):
        torch.testing.assert_close(module(*case.inputs).float(), case.outputs, atol=0.1, rtol=0.05)
    case.agrees(module.double())
    case.agrees(module.type(torch.float32))
    case.agrees(module.type(torch.float64))
    case.agrees(module.bfloat16(), tolerance=0.1)
    inputs = (each.to("meta") for each in case.inputs)
    assert module.float().to("meta")(*inputs).shape == case.outputs.shape


def test_loading_into_a_module_without_storage(case):
    with torch.device("meta"):
        assigned = case.fresh()
    emptied = case.fresh().to("meta").to_empty(device="cpu")
    emptied.load_state_dict(case.module.state_dict())
    case.agrees(emptied)
    assigned.load_state_dict(case.module.double().state_dict(), assign=True)
    case.agrees(assigned)


def test_inference_mode_leaves_it_trainable(case):
    twin = case.fresh()
    with torch.inference_mode():
        twin.to("cpu").load_state_dict(case.module.state_dict())
        twin.float()(*case.inputs)
        if isinstance(twin, ad.Model):  # Torch's own layers do not survive a real cast here.
            twin.double()
    case.agrees(twin)


@pytest.fixture(scope="module")
def mesh():
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    yield distributed.init_device_mesh("cpu", (1,))
    distributed.destroy_process_group()


@pytest.mark.filterwarnings("ignore:FSDP2-wrapped module")
def test_fsdp_may_shard_every_block(case, mesh):
    """A block is whatever has weights and a `forward`. A coupling reads its layers' weights."""
    couplings = (each for each in case.module.modules() if isinstance(each, ad.nn.Coupling))
    unread = {layer for each in couplings for layer in each.layers}
    for part in reversed(list(case.module.modules())):
        is_called = type(part).forward is not nn.Module.forward and part not in unread
        if is_called and list(part.parameters()):
            fully_shard(part, mesh=mesh)
    outputs = case.module(*case.inputs)
    torch.testing.assert_close(outputs, case.outputs)
    outputs.sum().backward()
    assert any(weights.grad is not None for weights in case.module.parameters())


def test_second_derivatives_match_finite_differences(case):
    module, rng = case.module.double(), torch.Generator().manual_seed(1)
    inputs = [each.double() if each.is_floating_point() else each for each in case.inputs]
    weights = [each for each in module.parameters() if each.requires_grad]
    direction = [torch.randn(each.shape, generator=rng, dtype=each.dtype) for each in weights]

    def gradient(**options):
        return torch.autograd.grad(module(*inputs).square().sum(), weights, **options)

    def gradient_after(step):
        with torch.no_grad():
            for each, change in zip(weights, direction, strict=True):
                each += step * change
        return gradient()

    curvature = torch.autograd.grad(gradient(create_graph=True), weights, direction)
    pairs = zip(gradient_after(1e-6), gradient_after(-2e-6), strict=True)
    expected = tuple((ahead - behind) / 2e-6 for ahead, behind in pairs)
    torch.testing.assert_close(curvature, expected, atol=1e-5, rtol=1e-5)


@pytest.mark.filterwarnings("error:Dynamo")
@pytest.mark.sweep
def test_torch_compile(case):
    torch.compiler.reset()
    compiled = torch.compile(case.module, backend="eager")
    torch.testing.assert_close(compiled(*case.inputs), case.outputs)


@pytest.mark.parametrize("setting", ["tf32", "bf16"])
def test_exact_products_keep_every_bit_of_float32(request, setting):
    products, seen = torch.backends.mkldnn.matmul, []
    request.addfinalizer(partial(setattr, products, "fp32_precision", products.fp32_precision))
    products.fp32_precision = setting

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in ("matmul", "__matmul__"):
                seen.append(products.fp32_precision)
            return function(*args, **kwargs or {})

    with Watch():
        built("lie").module(torch.randn(2, 4, 3))
    assert set(seen) == {"ieee"}
    assert products.fp32_precision == setting
