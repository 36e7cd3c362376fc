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
