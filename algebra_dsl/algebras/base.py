"""What the compiler asks of an algebra: an interpretation that also encodes a model's inputs."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from torch import Tensor, nn

from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.generators import GeneratorMatrices
from algebra_dsl.laws.interpretation import Element, Interpretation, Property, Verdict
from algebra_dsl.theory.models import Call

_MOVERS = "Use `matrices`, `rotations` or `representation`, or `transport` of one of them."
# The lazy loader of the package can name only what its own modules hold.
__all__ = ["Algebra", "GeneratorMatrices", "Property", "Verdict"]


class Features(nn.Module):
    """A map from an algebra's `embed` to the `size` numbers that the readout sees."""

    size: int
    needs_exact_laws = False
    """Whether there are no features until the learned constants are pinned at a solution."""


class Algebra(Interpretation[Element]):
    """An interpretation that can stand in a model block, because it turns inputs into features.

    A subclass sets `feature_size` and defines `operate` and `sample`. Inputs then pass through
    `prepare`, `embed` and `features` to the readout, and each of those has a default.

    >>> class Sums(Algebra):
    ...     feature_size = 4
    ...     def operate(self, operation, *arguments):
    ...         return sum(arguments)
    ...     def sample(self, sort, extents, count, rng):
    ...         return torch.randn(count, 4, generator=rng)
    """

    feature_size: int
    """The last axis of `features`."""
    reads_words = False
    """Whether prepared inputs are padded Tietze words, and `represent` gives their matrices."""
    letter_cost = 1
    """About how many multiplications one letter of a word takes, by which searches are sized."""
    takes_complex = False
    """Whether it still computes rightly after `model.to(torch.complex64)`."""
    acts_on_latents = False
    """Whether `act` moves latents, through a flow that training can fit to them."""
    widths: Mapping[str, int] | None = None
    """The size of each sort's latent vectors, where there are any."""
    input_size: int | None = None
    """How many numbers an input is, where it is one row of a table."""
    input_layout: str | None = None
    """What those numbers are, in words, for a message about a table of another width."""
    target_scale = 1.0
    """The unit in which training measures the errors of a regression."""
    train_defaults: Mapping[str, Any] = MappingProxyType({})
    """Settings of training that suit this algebra. The model's `train` line overrides them."""

    def describe(self) -> dict[str, Any]:
        """Facts for `explain`, as JSON values."""
        return {}

    def prepare(self, inputs: Any) -> Tensor:
        """A user's inputs as one validated tensor, batch first. Preparing twice changes nothing."""
        return self.floats(inputs)

    def represent(self, prepared: Tensor) -> Any:
        """The element that each input stands for."""
        return self.element(prepared)

    def embed(self, prepared: Tensor) -> Any:
        """`represent`, in whichever form `features` and `invariant` find cheapest."""
        return self.represent(prepared)

    def fingerprint(self, prepared: Tensor) -> Tensor:
        """Real numbers by which `check` compares elements: `represent`, or something cheaper."""
        return self.coordinates(self.represent(prepared))

    def embed_prefixes(self, prepared: Tensor) -> Any:
        """`embed` of every prefix of every input, with the axes `[batch, length]` in front."""
        raise AlgebraError("only models of words have prefixes")

    def act(self, elements: Any, vectors: Any) -> Tensor:
        """`Model.act`. Algebras of words and of vectors have it."""
        raise AlgebraError("this algebra does not act on vectors", hint=_MOVERS)

    def states(self, steps: Any, start: Any) -> Tensor:
        """`Model.states`, likewise."""
        raise AlgebraError("this algebra has no states", hint=_MOVERS)

    def prepare_sequences(self, inputs: Any) -> Tensor:
        """`prepare`, for `embed_prefixes`."""
        return self.prepare(inputs)

    def features(self, embedded: Any) -> Tensor:
        return self.coordinates(embedded).flatten(1)

    def invariant(self, call: Call) -> Features:
        """Features with the invariance that an `invariant` clause names, by construction."""
        raise AlgebraError(
            f"this algebra cannot make a readout invariant under `{call.name}`",
            call.span,
            "`invariant conjugation` needs a group or monoid in `matrices` or `representation`.",
        )

    def invariant_reason(self, call: Call) -> str:
        """What the ledger says of the invariance that `invariant` built in."""
        return "the readout sees only features that it leaves unchanged"

    def accept_readout(self, call: Call) -> None:
        """Raise AlgebraError if this readout would break a law that the algebra calls exact."""

    def accept_task(self, call: Call) -> None:
        """Raise AlgebraError if this task needs more of an algebra than its outputs."""
        if call.name == "potential":
            raise AlgebraError(
                "only particles have a potential",
                call.span,
                "Use `algebra particles(position=vector, totals=scalar)`.",
            )

    def adapt(self, inputs: Tensor, targets: Tensor) -> None:
        """Take the scale of the data from prepared inputs and their encoded targets.

        Training calls this once, before the first step of a model that was never trained, with
        the training examples alone. Keep the result in buffers, so that it is saved.
        """

    def cover(self, inputs: Tensor) -> None:
        """Training calls this in place of `adapt` when the model was trained before."""

    def latent_flows(self) -> Mapping[str, nn.Module]:
        """By sort, the map that latents pass through first. Training may adapt it to them."""
        return {}

    def unfamiliar(self, prepared: Tensor) -> tuple[int, str] | None:
        """The row of an input for which training has left no answer, and why. `predict` asks."""
        return None

    def diagnose(self, prepared: Tensor) -> tuple[str, str] | None:
        """Why the embedding of these inputs is not finite, and what would mend it, if known."""
        return None
