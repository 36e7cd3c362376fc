"""Decide whether a model's flows are adapted to the latents before they learn, and do it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

from torch import Tensor

from algebra_dsl.compiler import Model
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.whitening import Adaptive, Spectrum
from algebra_dsl.training.operations.codec import Codec
from algebra_dsl.training.operations.latents import MOST_LATENTS, distinct_latents

FEWEST_COMPONENTS = 64
"""Spare directions let the useful ones turn past each other, where they would otherwise stick."""

_SHARE, _SHARE_FOR_A_DECODER = 0.99, 0.999
_USUAL_DEVIATIONS = (0.2, 5.0)
_USUAL_OFFSET = 2.0
_HARM = 3.0


def adapt_flows(
    codec: Codec,
    latents: Mapping[str, Tensor],
    wanted: Any,
    loss: Callable[[], float],
    slight: float,
    seed: int,
) -> None:
    """Adapt the flows that have not learned anything yet.

    Args:
        wanted: True, False, a number of components, or None to decide by the latents.
        loss: on the training data, at the present weights.
        slight: a change of the loss that does not matter.
    """
    if not (
        wanted is None or wanted is False or (isinstance(wanted, Integral) and int(wanted) > 0)
    ):
        raise AlgebraError(f"`adapt` is True, False or a number of components, not {wanted!r}")
    if wanted is False or adapted_flows(codec):
        return
    flows, before, untrained = _untrained_flows(codec, latents), {}, None
    if wanted and not flows:
        raise AlgebraError(
            "this model cannot be adapted",
            hint="That needs `networks` or the flow `coupling(...)`, and a model that has not "
            "been trained or frozen. Compile it again, or leave `adapt` out.",
        )
    for sort, flow in flows.items():
        spectrum = Spectrum(distinct_latents([(sort, latents[sort])], MOST_LATENTS)[sort])
        share = _SHARE_FOR_A_DECODER if sort in codec.decoders else _SHARE
        components = max(FEWEST_COMPONENTS, spectrum.components(share))
        if not spectrum.variance or not (wanted or _is_unusual(spectrum, components)):
            continue
        if wanted is not None and wanted is not True:
            components = int(wanted)
        elif 4 * components > 3 * flow.dim:
            components = flow.dim
        untrained, before[sort] = loss() if untrained is None else untrained, flow.flows
        flow.adapt(spectrum, min(components, flow.dim), seed)
    for sort in before:
        # A sum of embeddings needs the origin where it was; a sum of their deviations does not.
        centred = loss()
        flows[sort].keep_origin(True)
        flows[sort].keep_origin(loss() < 0.9 * centred)
    # An operation that already suits the coordinates as they are loses by any change of them.
    if untrained is not None and not wanted and not loss() <= _HARM * untrained + slight:
        for sort, steps in before.items():
            flows[sort].restore(steps)


def adapted_flows(codec: Codec) -> dict[str, Adaptive]:
    flows = _adaptive_flows(codec)
    return {sort: flow for sort, flow in flows.items() if flow.components is not None}


def _adaptive_flows(codec: Codec) -> dict[str, Adaptive]:
    flows = codec.algebra.latent_flows() if isinstance(codec.model, Model) else {}
    return {sort: flow for sort, flow in flows.items() if isinstance(flow, Adaptive)}


def _untrained_flows(codec: Codec, sorts: Mapping[str, Any]) -> dict[str, Adaptive]:
    is_trained = isinstance(codec.model, Model) and codec.model.record.history
    flows = {} if is_trained else _adaptive_flows(codec)
    return {sort: flow for sort, flow in flows.items() if sort in sorts and flow.is_untrained}


def _is_unusual(spectrum: Spectrum, components: int) -> bool:
    """Whether the latents are small, large, off-centre or of low rank."""
    deviation = spectrum.variance**0.5
    offset = float(spectrum.mean.square().mean().sqrt())
    return (
        not _USUAL_DEVIATIONS[0] <= deviation <= _USUAL_DEVIATIONS[1]
        or offset > _USUAL_OFFSET * deviation
        or 2 * components <= len(spectrum.mean)
    )
