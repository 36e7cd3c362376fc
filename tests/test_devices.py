"""Every algebra on a simulated accelerator. The saved fixtures have a model of each."""

import json
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch import distributed as dist

import algebra_dsl as ad
from algebra_dsl.nn.trees import call
from algebra_dsl.testing import compiled
from algebra_dsl.training import distributed
from tests.compiler.test_formats import LATEST, outputs_of
from tests.simulated_device import DEVICE, DeviceError, SimulatedDevice
from tests.training.helpers import CORNERS, WORDS, build, fit


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + torch.ones(2),
        lambda x: x[:1].double(),
        lambda x: torch.as_tensor(np.ones(2), device=x.device),
        lambda x: x.exp().numpy(),
        lambda x: torch.ones(2)[x.long()],
        lambda x: torch.randn(2, device=x.device, generator=torch.Generator()),
    ],
)
def test_the_simulation_refuses_what_a_device_does(fault):
    fault(torch.ones(2))
    with SimulatedDevice(), pytest.raises(DeviceError):
        fault(torch.ones(2).to("mps"))


@pytest.mark.parametrize("by_default", [False, True], ids=["moved", "default"])
@pytest.mark.parametrize("folder", LATEST, ids=lambda folder: folder.name)
@pytest.mark.sweep
def test_a_model_runs_trains_and_is_checked_on_a_device(folder, by_default, tmp_path, monkeypatch):
    if folder.name != "equivariant":  # Without float64, to measure rounding takes many reruns.
        strict = compiled._check_property
        monkeypatch.setattr(compiled, "_check_property", lambda x, _, *y: strict(x, 1e-3, *y))
    expected = json.loads((folder / "expected.json").read_text())
    outputs = torch.tensor(expected["outputs"])
    with SimulatedDevice(), DEVICE if by_default else nullcontext():
        model = ad.load_model(folder, device=DEVICE)
        found = outputs_of(model, expected)
        assert found.device == DEVICE
        torch.testing.assert_close(found.detach().cpu(), outputs, rtol=1e-4, atol=1e-4)
        assert model.law_loss().device == DEVICE
        if expected.keys() <= {"inputs", "outputs", "ledger", "labels"}:
            inputs = expected["inputs"]
            if not model.theory.reads_words or model.algebra.input_size:
                inputs = np.array(inputs)
            targets = expected.get("labels") or outputs.double().numpy()
            if any(weights.requires_grad for weights in model.parameters()):
                fit(model, inputs, targets, epochs=1, validation=0, polish=False, restarts=0)
            assert len(ad.predict(model, inputs)) == len(inputs)
        model.save(tmp_path)
        if folder.name == "particles":  # Three searches would take a minute in the simulation.
            for claim in (x.measure(torch.Generator()) for x in model.algebra.properties()):
                assert call(claim.function, claim.inputs)["totals"].device == DEVICE
            return
        if by_default != LATEST.index(folder) % 2:  # A check is slow here, so the ways take turns.
            return
        exact = [
            law for law in ad.check(model, pairs=8, max_length=4).laws if law.status == "exact"
        ]
        # A relation of more than 4 letters is not tested here.
        assert [law.name for law in exact if not law.passed and law.cases] == []
        assert not exact or any(law.passed for law in exact)


@pytest.mark.parametrize("by_default", [False, True], ids=["moved", "default"])
def test_training_on_a_device_reaches_what_it_does_on_the_cpu(by_default):
    def trained(device):
        model = build(algebra="matrices(dim=2)", rest="regularize braid").to(device)
        return fit(model, WORDS, np.array(CORNERS, float), batch=32, polish=True).metrics

    on_cpu = trained("cpu")
    with SimulatedDevice(), DEVICE if by_default else nullcontext():
        metrics = trained(DEVICE)
    assert metrics["validation_loss"] == pytest.approx(on_cpu["validation_loss"], rel=1e-3)


def test_a_lambda_gets_its_words_on_the_device_of_what_it_holds():
    with SimulatedDevice():
        net, signs = torch.nn.Embedding(3, 2).to(DEVICE), torch.tensor([0, 1, 1, -1, -1]).to(DEVICE)
        assert ad.check(lambda w: w.sign().sum(1, True) * net.weight[0], "Braid(3)", pairs=8)
        assert ad.check(lambda w: (signs[w] * w.abs().sign()).sum(1), "Braid(3)", pairs=8)


@pytest.mark.parametrize(("backends", "place"), [("mps:nccl", "mps"), ("cpu:gloo,mps:nccl", "cpu")])
def test_collectives_run_where_the_group_can(monkeypatch, backends, place):
    places = []
    monkeypatch.setattr(distributed, "world_size", lambda: 2)
    monkeypatch.setattr(dist, "get_backend_config", lambda: backends)
    for name in ("broadcast", "all_reduce"):
        monkeypatch.setattr(dist, name, lambda tensor, *_: places.append(tensor.device.type))
    with SimulatedDevice():
        assert distributed.from_first_rank(lambda: {"a": 1}) == {"a": 1}
        assert distributed.numbers_of_all(3) == [[3], [0]]
    assert places == [place] * 3


@pytest.mark.parametrize("by_default", [False, True], ids=["moved", "default"])
@pytest.mark.sweep
def test_the_search_and_the_laws_alone_serve_a_model_on_a_device(by_default, monkeypatch):
    monkeypatch.setattr("algebra_dsl.training.search._ROUNDS", [(100, 3, 1e9)])
    with SimulatedDevice(), DEVICE if by_default else nullcontext():
        searched = build(algebra="matrices(dim=3)").to(DEVICE)
        solved = ad.parse("model M of Cyclic(3) { algebra rotations(dim=2) }").compile().to(DEVICE)
        ad.fit(searched, WORDS, CORNERS, progress=False)
        ad.fit(solved, progress=False)
        for model in (searched, solved):
            assert model(["1"]).device == DEVICE
            assert {entry.status for entry in model.ledger.values()} == {"exact"}
