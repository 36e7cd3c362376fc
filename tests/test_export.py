"""Trained models under `vmap` and in ONNX. The saved fixtures have a model of each algebra."""

import json
from unittest.mock import patch

import numpy as np
import pytest
import torch

import algebra_dsl as ad
from tests.actions.symmetrize.arbitrary import Arbitrary, noise
from tests.actions.symmetrize.test_turning import CLOUDS
from tests.compiler.test_formats import FIXTURES, LATEST


def model_and_inputs(folder):
    model, expected = ad.load_model(folder), json.loads((folder / "expected.json").read_text())
    if "inputs" not in expected:
        return model, torch.linspace(-1, 1, 3 * model.feature_size).view(3, -1)
    return model, model.algebra.prepare(expected["inputs"])


WITH_INPUTS = [folder for folder in LATEST if folder.name != "tensors"]


@pytest.mark.parametrize("folder", WITH_INPUTS, ids=lambda folder: folder.name)
def test_vmap_gives_what_a_batch_does(folder):
    model, inputs = model_and_inputs(folder)
    mapped = torch.vmap(model)(inputs[:, None])[:, 0]
    torch.testing.assert_close(mapped, model(inputs), rtol=1e-4, atol=1e-4)


# An export takes seconds. These two have an exponential of the weights and one of the inputs.
@pytest.mark.parametrize("name", ["matrices", "lie_matrices"])
@pytest.mark.filterwarnings("ignore")
@pytest.mark.sweep
def test_onnx_gives_the_same_outputs_for_a_batch_of_another_size(name):
    runtime = pytest.importorskip("onnxruntime")
    model, inputs = model_and_inputs(FIXTURES / "format1" / name)
    exported = torch.onnx.export(
        model, (inputs,), dynamo=True, dynamic_shapes=[{0: "batch"}], verbose=False
    )
    session = runtime.InferenceSession(exported.model_proto.SerializeToString())
    others = torch.cat([inputs.flip(1), inputs])
    (found,) = session.run(None, {"inputs": others.numpy()})
    np.testing.assert_allclose(found, model(others).detach().numpy(), rtol=1e-4, atol=1e-5)


def exported(module, inputs):
    """Torch's exported graph, which ONNX's is made from, with the size of the batch left open."""
    batch = torch.export.Dim("batch", min=2)
    return torch.export.export(module.eval(), (inputs[:2],), dynamic_shapes=[{0: batch}]).module()


def test_particles_export_with_a_batch_of_any_size():
    text = "model M of O(3) { algebra particles(vector, outputs=vector, cutoff=2, hidden=2) }"
    model, points = ad.parse(text).compile(), torch.randn(3, 30, 3)
    torch.testing.assert_close(exported(model, points)(points), model(points))


@pytest.mark.parametrize("name", ["turns", "permutations"])
def test_a_symmetrized_module_exports_before_its_first_call(name):
    action = getattr(ad.actions, name)()
    plain = torch.nn.Sequential(torch.nn.Conv1d(2, 2, 3, padding=1), torch.nn.Tanh())
    net, rng = ad.symmetrize(plain, action, outputs=action), torch.Generator().manual_seed(0)
    inputs = torch.randn(4, 2, 2, generator=rng)
    inputs[3, 1] = inputs[3, 0]
    torch.testing.assert_close(exported(net, inputs)(inputs), net(inputs))


def as_exported(module, inputs):
    """Tracing the search for axes is slow, so its steps are only run."""
    with patch("torch.compiler.is_exporting", return_value=True):
        return module(inputs)


@pytest.mark.parametrize(("points", "size"), [(6, 2), (6, 3), (2, 3)])
def test_an_export_serves_clouds_without_principal_axes(points, size):
    rigid, clouds = ad.actions.rigid_motions(size), CLOUDS[:, :points, :size]
    net = ad.symmetrize(Arbitrary((points, size)), rigid, outputs=rigid)
    torch.testing.assert_close(as_exported(net, clouds), net(clouds))


def test_an_export_gives_nan_for_a_tensor_that_a_call_refuses():
    net = ad.symmetrize(Arbitrary((2,)), ad.action("SO(3)", "vector*vector*vector"))
    x, y, z = torch.meshgrid(*[torch.arange(3)] * 3, indexing="ij")
    tetrahedral = ((x != y) & (y != z) & (z != x)).flatten().double()
    tensors = torch.stack([noise(27), tetrahedral])
    with pytest.raises(ad.AlgebraError, match="too symmetric"):
        net(tensors)
    expected = torch.cat([net(tensors[:1]), torch.full((1, 2), torch.nan)])
    torch.testing.assert_close(as_exported(net, tensors), expected, equal_nan=True)
