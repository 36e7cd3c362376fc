import pytest
import torch
from torch import nn

import algebra_dsl as ad
from tests.algebras.test_transport import MIN_MAX, SPACE, build
from tests.nn.test_flows import disturb, vectors

LATTICE = {"meet": torch.minimum, "join": torch.maximum}
SKEW = vectors(6, 6)
MIXING = torch.matrix_exp(0.2 * (SKEW - SKEW.T))
CODEC = {"encoder": lambda x: x @ MIXING, "decoder": lambda z: z @ MIXING.T}
QUICK = {"epochs": 1, "batch": 32, "progress": False}

pytestmark = pytest.mark.filterwarnings("ignore:.*is worse than")


def test_the_flow_learns_to_undo_the_encoder():
    model = build("Lattice", f"transport({MIN_MAX}, flow=linear)")
    a, b = vectors(400, 6)[:200].chunk(2)

    def error():
        met = model.evaluate("a & b", a=a @ MIXING, b=b @ MIXING) @ MIXING.T
        return (met - a.minimum(b)).square().mean()

    before = error()
    settings = QUICK | {"epochs": 12, "rate": 0.05}
    result = ad.fit(model, vectors(400, 6) * 1.1, operations=LATTICE, **CODEC, **settings)
    assert error() < before / 100
    assert result.metrics["validation_loss"] < result.history[0]["validation_loss"] / 10
    assert model.record.metrics == result.metrics


def test_an_action_is_learned_in_the_order_of_words():
    moves = {"r": lambda x: x.roll(1, 1), "f": lambda x: x.flip(1)}
    matrices = "r=[[0,0,1],[1,0,0],[0,1,0]], f=[[0,0,1],[0,1,0],[1,0,0]]"
    model = build("Dihedral(3)", f"transport(representation({matrices}), flow=linear)")
    x = vectors(320, 3)
    disturb(model, 0.3)
    ad.fit(model, x, operations=moves, **QUICK | {"epochs": 10, "rate": 0.05})
    torch.testing.assert_close(model.act("r f", x), x.flip(1).roll(1, 1), atol=0.05, rtol=0)


def test_the_encoder_and_decoder_are_left_as_they_were():
    encoder, decoder = (nn.Sequential(nn.Linear(6, 6), nn.BatchNorm1d(6)) for _ in range(2))
    before = [value.clone() for part in (encoder, decoder) for value in part.state_dict().values()]
    state = torch.get_rng_state()
    model = build("Lattice", "networks(6, hidden=8)")
    ad.fit(model, vectors(64, 6), operations=LATTICE, encoder=encoder, decoder=decoder, **QUICK)
    after = [value for part in (encoder, decoder) for value in part.state_dict().values()]
    assert all(map(torch.equal, before, after))
    assert all(each.grad is None and each.requires_grad for each in decoder.parameters())
    assert decoder[1].training
    assert torch.equal(state, torch.get_rng_state())


def test_the_seed_decides_the_run():
    def loss(seed):
        model, elements = build("Lattice", "networks(6, hidden=8)", "check all"), vectors(64, 6)
        symbols = {"&": torch.minimum, "|": torch.maximum}
        return ad.fit(model, elements.numpy(), operations=symbols, seed=seed, **QUICK).history

    assert loss(1) == loss(1) != loss(2)


def test_constants_and_several_sorts():
    model = build("Monoid", "transport(vectors(6, product=x + y, identity=0))")
    operations = {"product": torch.add, "identity": torch.zeros(6)}
    result = ad.fit(model, vectors(64, 6), operations=operations, rate=1e-9, **CODEC, **QUICK)
    assert result.metrics["loss"] < 1e-9

    model = build("Space", f"transport({SPACE})")
    operations = {"add": torch.add, "scale": torch.mul, "dot": lambda u, v: (u * v).sum(1, True)}
    elements = {"Vector": vectors(64, 6), "Scalar": vectors(20, 1)}
    result = ad.fit(
        model, elements, operations=operations, validation=elements, sizes=3, rate=1e-12, **QUICK
    )
    assert result.metrics["validation_loss"] < 1e-9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"operations": {"meet": torch.minimum}}, "lacks `join`"),
        ({"operations": LATTICE | {"joyn": max}}, "Did you mean `join`"),
        ({"operations": LATTICE | {"join": 3}}, "must be a function"),
        ({"operations": None}, "keys meet and join"),
        ({"encoder": lambda x: x[:, :5]}, r"latents \[batch, 6\]"),
        ({"encoder": lambda x: x.log()}, "row 0 of the elements has NaN"),
        ({"decoder": lambda z: (z > 0).float()}, "gradients pass"),
        ({"decoder": lambda z: z[:, :1]}, "the decoder gives"),
        ({"sizes": (5, 2)}, "sizes"),
        ({"epoch": 2}, "Did you mean `epochs`"),
    ],
)
def test_faults(changes, message):
    model = build("Lattice", f"transport({MIN_MAX})")
    with pytest.raises(ad.AlgebraError, match=message):
        ad.fit(model, vectors(32, 6), **{"operations": LATTICE} | QUICK | changes)


def test_a_model_without_a_flow_has_nothing_to_learn():
    with pytest.raises(ad.AlgebraError, match="transport"):
        ad.fit(build("Lattice", MIN_MAX), vectors(32, 6), operations=LATTICE)


def test_self_consistency_is_one_exactly_where_the_laws_hold():
    def score(algebra, rewrites):
        model = disturb(build("Lattice", algebra), 0.2)
        return ad.self_consistency(model, vectors(50, 6), rewrites=rewrites, sizes=(2, 5), terms=4)

    assert score(f"transport({MIN_MAX})", 8) == pytest.approx(1, abs=1e-6)
    assert score("vectors(6, meet=min(x, y), join=x + y)", 8) < 0.9
    assert score("networks(6)", 8) < score("networks(6)", 1) < score("networks(6)", 0) == 1


def test_an_infinite_constant_does_not_stop_training():
    model = ad.parse("""model M of Semiring {
      algebra transport(vectors(4, plus=max(x, y), times=x + y, zero=-inf, one=0), flow=scale)
    }""").compile()
    bottom = torch.full((4,), -torch.inf)
    result = ad.fit(
        model,
        torch.rand(40, 4, generator=torch.Generator().manual_seed(0)),
        operations={"+": torch.maximum, "*": torch.add, "zero": bottom, "one": torch.zeros(4)},
        steps=40,
        progress=False,
    )
    assert result.metrics["validation_loss"] < 1e-6
