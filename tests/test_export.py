"""Trained models under `vmap` and in ONNX. The saved fixtures have a model of each algebra."""

import json

import numpy as np
import pytest
import torch

import algebra_dsl as ad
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


@pytest.mark.parametrize("name", ["turns", "permutations", "rigid_motions"])
def test_a_symmetrized_module_exports_before_its_first_call(name, monkeypatch):
    action = getattr(ad.actions, name)(*[2] * (name == "rigid_motions"))
    plain = torch.nn.Sequential(torch.nn.Conv1d(2, 2, 3, padding=1), torch.nn.Tanh())
    net, rng = ad.symmetrize(plain, action, outputs=action), torch.Generator().manual_seed(0)
    inputs = torch.randn(4, 2, 2, generator=rng)
    inputs[3, 1] = inputs[3, 0]
    if name == "rigid_motions":  # Tracing it is slow, so its steps are only run.
        with monkeypatch.context() as patch:
            patch.setattr(torch.compiler, "is_exporting", lambda: True)
            found = net(inputs)
        expected = net(inputs).index_fill(0, torch.tensor(3), torch.nan)  # It has no axis.
    else:
        found, expected = exported(net, inputs)(inputs), net(inputs)
    torch.testing.assert_close(found, expected, equal_nan=True)
