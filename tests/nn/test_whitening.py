import copy
import pickle

import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.nn.whitening import WHITENING_STRETCH, Spectrum, Whitening
from tests.algebras.test_transport import MIN_MAX, build
from tests.nn.test_flows import disturb, vectors


def embeddings(count, dim, scale=0.01):
    """Small, off-centre, and with deviations that halve from each axis to the next."""
    axes = torch.linalg.qr(vectors(dim, dim)).Q
    return scale * (vectors(count, dim) * 0.5 ** torch.arange(dim) @ axes + 3)


def whitening(latents, components):
    flow = Whitening(latents.shape[1], components)
    flow.measure(Spectrum(latents))
    return flow


def adapted(theory="Lattice", algebra=f"transport({MIN_MAX})", scale=0.01):
    model = build(theory, algebra)
    for flow in model.algebra.latent_flows().values():
        flow.adapt(Spectrum(embeddings(100, flow.dim, scale)), 3, seed=0)
    return disturb(model, 0.2)


@pytest.mark.parametrize(("dim", "components"), [(12, 3), (4, 4), (1, 1)])
def test_the_leading_coordinates_are_white(dim, components):
    latents = embeddings(200, dim)
    images = whitening(latents, components)(latents).double()
    assert images.mean(0).abs().max() < 1e-3
    covariance = (images.T @ images / 200)[:components]
    torch.testing.assert_close(covariance, torch.eye(components, dim).double(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("count", [2, 5, 200])
def test_no_direction_is_lost_however_few_the_latents(count):
    flow, anywhere = whitening(embeddings(count, 12), 8), vectors(20, 12)
    jacobian = flow(torch.eye(12)) - flow(torch.zeros(12))
    assert torch.linalg.cond(jacobian) < 1.01 * WHITENING_STRETCH
    assert (flow.inverse(flow(anywhere)) - anywhere).norm() < 1e-5 * anywhere.norm()


def test_a_coarse_dtype_leaves_no_lasting_error():
    flow, x = whitening(embeddings(50, 12), 8).bfloat16().double(), vectors(20, 12).double()
    assert (flow.inverse(flow(x)) - x).abs().max() < 1e-12


@pytest.mark.parametrize("scale", [1e-5, 1e4])
def test_exact_laws_pass_at_any_scale(scale):
    model = adapted(scale=scale)
    report = ad.check(model, pairs=128)
    assert report.passed
    assert max(law.error for law in report.laws) < 1e-5


def test_a_false_law_still_fails_far_from_the_origin():
    algebra = "transport(vectors(6, low=min(p, q), high=p + q))"
    assert not ad.check(adapted("Order", algebra, 1e4), pairs=64, tolerance=1e-3).passed


@pytest.mark.parametrize("algebra", [f"transport({MIN_MAX})", "networks(6, hidden=8)"])
def test_an_adapted_model_is_saved_and_copied(algebra, tmp_path):
    model, (a, b) = adapted(algebra=algebra), embeddings(8, 6).chunk(2)
    model.save(tmp_path)
    model.algebra.flows = pickle.loads(pickle.dumps(model.algebra.flows))
    for other in (ad.load_model(tmp_path), copy.deepcopy(model)):
        assert torch.equal(other.evaluate("a | b", a=a, b=b), model.evaluate("a | b", a=a, b=b))


@pytest.mark.parametrize("algebra", [f"transport({MIN_MAX})", "networks(6, hidden=8)"])
def test_plain_weights_undo_the_adaptation(algebra):
    model, plain = adapted(algebra=algebra), disturb(build("Lattice", algebra), 0.1)
    model.load_state_dict({}, strict=False)
    assert model.algebra.flows[0].components == 3
    model.load_state_dict(plain.state_dict())
    a, b = vectors(4, 6).chunk(2)
    assert torch.equal(model.evaluate("a | b", a=a, b=b), plain.evaluate("a | b", a=a, b=b))
