"""Check eight models that others wrote, then plant a fault in each and check it again."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

import algebra_dsl as ad

A = ad.actions
TEXTS = ["The cat sat.", "Laws that hold exactly are a comfort to us all.", "Why?", "So it goes."]


class Specimen(NamedTuple):
    name: str
    model: nn.Module
    inputs: Any
    laws: dict[str, tuple[ad.Action, Any]]
    """Each with its action on the outputs. The planted fault breaks the first."""
    layer: str
    fault: Callable[[Tensor], Tensor]
    """What the planted fault does to that layer's output."""


def by_row_number(values: Tensor) -> Tensor:
    return values + 0.1 * torch.arange(len(values)).cos().view(-1, *[1] * (values.ndim - 1))


def molecules() -> Any:
    from torch_geometric.data import Batch, Data

    def molecule(atoms: int) -> Any:
        pos, z = 1.5 * torch.randn(atoms, 3), torch.randint(1, 9, (atoms,))
        near = (torch.cdist(pos, pos) < 3) & ~torch.eye(atoms, dtype=torch.bool)
        return Data(x=torch.randn(atoms, 8), z=z, pos=pos, edge_index=near.nonzero().T.flip(0))

    return Batch.from_data_list([molecule(atoms) for atoms in (9, 14, 6, 11)])


def graph_models() -> Iterator[Specimen]:
    from torch_geometric.nn import GAT, GCN, GraphSAGE, SchNet
    from torch_geometric.nn.aggr import LSTMAggregation

    batch = molecules()
    graph = {"x": batch.x, "edge_index": batch.edge_index, "batch": batch.batch}
    laws = {"nodes": (A.nodes(), A.nodes()), "batching": (A.batching(), None)}
    for kind in (GCN, GAT, GraphSAGE):
        yield Specimen(
            kind.__name__, kind(8, 16, 3), graph, laws, "convs.1.aggr_module", by_row_number
        )
    sage = GraphSAGE(8, 16, 3)
    sage.convs[1].aggr_module = LSTMAggregation(16, 16)
    yield Specimen("GraphSAGE, one LSTM", sage, graph, laws, "convs.0.lin_l", by_row_number)
    schnet = SchNet(32, 32, 2, 16, interaction_graph=all_pairs)
    atoms = {"z": batch.z, "pos": batch.pos, "batch": batch.batch}
    laws = {"nodes": (A.nodes(), None), "rigid motions": (A.rigid_motions(3), None)}
    yield Specimen("SchNet", schnet, atoms, laws, "interactions.1.conv.lin1", by_row_number)


def all_pairs(pos: Tensor, batch: Tensor) -> tuple[Tensor, Tensor]:
    """SchNet's own search for neighbours needs a compiled extension."""
    edges = ((batch[:, None] == batch) & ~torch.eye(len(pos), dtype=torch.bool)).nonzero().T
    return edges, (pos[edges[0]] - pos[edges[1]]).norm(dim=1)


def e3nn_models() -> Iterator[Specimen]:
    from e3nn import nn as layers
    from e3nn import o3

    gate = layers.Gate("4x0e", [torch.tanh], "3x0e", [torch.sigmoid], "2x1o + 1x2e")
    model = nn.Sequential(
        o3.Linear("2x0e + 2x1o + 1x2e", gate.irreps_in),
        gate,
        o3.Linear(gate.irreps_out, "1x1o + 1x2e"),
    )
    laws = {"O(3)": (ad.action("O(3)", "2x0e + 2x1o + 1x2e"), ad.action("O(3)", "1x1o + 1x2e"))}
    yield Specimen("e3nn, gated layers", model, torch.randn(16, 13), laws, "1", torch.tanh)


def hugging_face_models() -> Iterator[Specimen]:
    from transformers import AutoModel, AutoModelForImageClassification, AutoTokenizer

    def tokens(name: str, side: str) -> Any:
        tokenizer = AutoTokenizer.from_pretrained(name, padding_side=side)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return tokenizer(TEXTS, padding=True, return_tensors="pt")

    def with_mean(values: Tensor) -> Tensor:
        return values + 0.1 * values.mean(1, keepdim=True)

    laws = {law.name: (law, None) for law in (A.padding(), A.batching(), A.causality())}
    name = "distilbert/distilbert-base-uncased"
    bert, layer = AutoModel.from_pretrained(name, use_kernels=False), "transformer.layer.3.ffn.lin2"
    yield Specimen("DistilBERT", bert, tokens(name, "right"), laws, layer, with_mean)
    name = "openai-community/gpt2"
    gpt, backwards = (
        AutoModel.from_pretrained(name, use_kernels=False),
        dict(reversed(laws.items())),
    )
    yield Specimen("GPT-2", gpt, tokens(name, "right"), backwards, "h.7.mlp.act", with_mean)
    yield Specimen(
        "GPT-2, padded on the left", gpt, tokens(name, "left"), backwards, "h.2.ln_1", with_mean
    )
    resnet = AutoModelForImageClassification.from_pretrained(
        "microsoft/resnet-50", use_kernels=False
    )
    laws = {"batching": (A.batching(), None), "flips": (A.flips(), None)}
    layer = "resnet.encoder.stages.1.layers.0.activation"
    yield Specimen(
        "ResNet-50", resnet, torch.randn(4, 3, 64, 64), laws, layer, lambda x: x - 0.1 * x.mean(0)
    )


def finding(specimen: Specimen, law: str) -> str:
    action, outputs = specimen.laws[law]
    report = ad.check(specimen.model, action, inputs=specimen.inputs, outputs=outputs)
    if report.passed:
        return f"keeps {law}"
    place = "no layer is named" if report.layer is None else f"at `{report.layer}`"
    return f"{law}: {report['equivariance'].verdict}, {place}"


def main() -> None:
    sources = {"graphs": graph_models, "e3nn": e3nn_models, "hugging-face": hugging_face_models}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=sources, action="append", help="default: all")
    print("| model | as it is | a fault planted in | found |\n| --- | --- | --- | --- |")
    for source in parser.parse_args().only or sources:
        torch.manual_seed(0)
        for each in sources[source]():
            each.model.eval()
            findings = "; ".join(finding(each, law) for law in each.laws)
            layer = each.model.get_submodule(each.layer)
            with layer.register_forward_hook(lambda _, __, output, each=each: each.fault(output)):
                planted = finding(each, next(iter(each.laws)))
            print(f"| {each.name} | {findings} | `{each.layer}` | {planted} |", flush=True)


if __name__ == "__main__":
    main()
