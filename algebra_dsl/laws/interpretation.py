"""A meaning in tensors for the operations of a theory, and the one evaluator of terms."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import Any, Generic, TypeVar, cast

import torch
from torch import Tensor, nn

from algebra_dsl.actions.claim import Equivariance
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.laws.tuples import TupleRows
from algebra_dsl.nn.modes import cpu_by_default, untraced
from algebra_dsl.syntax import parse_term
from algebra_dsl.theory import (
    AnyLaw,
    Apply,
    Calculation,
    Combination,
    Generator,
    HornLaw,
    Law,
    Numeral,
    Power,
    Product,
    Term,
    Theory,
    Variable,
)
from algebra_dsl.theory.terms import Coefficient, variables_of

Element = TypeVar("Element")
"""A batch of elements: a tensor whose first axis is the batch, or an algebra's own type."""

Latents = Tensor | Mapping[str, Tensor]
"""Values to draw a law's variables from; one tensor for each sort where there are several."""

_LARGEST_SAMPLED_EXTENT = 3
_ARITHMETIC: dict[str, Callable[..., Tensor]] = {
    "+": torch.add,
    "-": torch.sub,
    "*": torch.mul,
    "/": torch.div,
    "^": torch.pow,
    "negate": torch.neg,
    "min": torch.minimum,
    "max": torch.maximum,
    **{name: getattr(torch, name) for name in ("abs", "sqrt", "exp", "log")},
}


@dataclass(frozen=True)
class Verdict:
    """Whether a law holds for every value of the weights.

    Args:
        holds: True if that is proved, False if it is refuted, and None if it is neither.
        reason: a clause for the ledger, which says how that is known.

    >>> Verdict(None, "the operations are learned").holds is None
    True
    """

    holds: bool | None
    reason: str


@dataclass(frozen=True)
class Property:
    """A law that an algebra states beyond its theory, such as equivariance.

    Return these from `Algebra.properties`. Each gets a line in the ledger, and `check` tests it.

    >>> Property("bounded", Verdict(True, "the last layer is tanh"), lambda rng: 0.0).name
    'bounded'
    """

    name: str
    verdict: Verdict
    measure: Callable[[torch.Generator], float | Equivariance]
    """From a CPU generator: the largest relative error on its draws, or a claim to check."""
    tolerance: float | None = None
    """None allows rounding only."""


class Interpretation(nn.Module, ABC, Generic[Element]):
    """The operations of a theory on tensors: all that a ledger, a law loss or a check needs.

    A *value* is what a user passes for a variable (vectors, words, a grid of cells), and
    `element` turns it into what the operations work on. Operations broadcast a batch of one.
    `ad.interpret` makes an interpretation from plain functions, and every `Algebra` is one.

    >>> import algebra_dsl as ad
    >>> sets = ad.interpret("Lattice", meet=torch.minimum, join=torch.maximum)
    >>> isinstance(sets, Interpretation)
    True
    """

    can_sample = True
    """Whether `sample` gives values. If not, the laws can be tried only on given latents."""

    def __init__(self, theory: Theory) -> None:
        super().__init__()
        self.theory = theory
        self.anchor: Tensor
        # Follows `.to()`, so that an algebra without weights has a dtype and a device too.
        self.register_buffer("anchor", torch.empty(0), persistent=False)

    @abstractmethod
    def operate(self, operation: str, *arguments: Element) -> Element:
        """The named operation of the theory. A constant is a batch of one."""

    @abstractmethod
    def sample(
        self, sort: str, extents: tuple[int, ...], count: int, rng: torch.Generator | None
    ) -> Tensor:
        """`count` random values, drawn on the CPU. Zeroing or rounding entries keeps them valid."""

    def verdict(self, law: Law) -> Verdict:
        """`holds=True` needs a construction or a proof. Samples can only refute."""
        return Verdict(None, "nothing is proved of these operations")

    def horn_verdict(self, law: HornLaw) -> Verdict:
        """`verdict`, for a law with a condition or an inequality."""
        return Verdict(None, "nothing is proved of conditions and inequalities here")

    def verdict_on(self, law: AnyLaw) -> Verdict:
        return self.verdict(law) if isinstance(law, Law) else self.horn_verdict(law)

    def element(self, value: Any) -> Element:
        """A user's value as an element; raises AlgebraError if it has the wrong shape."""
        return cast(Element, self.floats(value))

    def coordinates(self, element: Element) -> Tensor:
        """The numbers `[batch, ...]` by which two elements are compared."""
        return cast(Tensor, element)

    def value_coordinates(self, value: Any) -> Tensor:
        """Numbers as large as the `coordinates` of a value's element. They may be fewer."""
        return self.coordinates(self.element(value))

    def generator(self, index: int) -> Element:
        """Generator `index`, from 1, as a batch of one."""
        raise AlgebraError(f"this algebra gives no value to `{self.theory.generators[index - 1]}`")

    def combine(self, summands: Sequence[tuple[Coefficient, Element]]) -> Element:
        """A linear combination; zero if there are no summands."""
        raise AlgebraError("this algebra has no linear combinations")

    def refutation(self, law: Law) -> dict[str, Tensor]:
        """For each variable a batch of one, at which `law` is known to fail; or else nothing."""
        return {}

    def horn_refutation(self, law: HornLaw) -> dict[str, Tensor]:
        return {}

    def triviality(self) -> str | None:
        """How learned constants keep the laws by doing nothing, if the algebra can tell."""
        return None

    def properties(self) -> tuple[Property, ...]:
        return ()

    @property
    def learns(self) -> bool:
        """Whether a regularizer has anything to move."""
        return any(parameter.requires_grad for parameter in self.parameters())

    def floats(self, value: Any) -> Tensor:
        """`value` as a tensor of this algebra's dtype and device."""
        try:
            if not isinstance(value, Tensor):
                value = torch.as_tensor(value, dtype=self.anchor.dtype, device="cpu")
            # The cast comes first, since a device may lack float64.
            return value.to(self.anchor.dtype).to(self.anchor.device)
        except (TypeError, ValueError, RuntimeError) as error:
            raise AlgebraError(f"this model takes arrays of numbers: {error}") from None

    def read_latents(self, values: Any) -> Tensor:
        """Values for a variable to range over, one in each row."""
        pool = self.floats(values)
        if pool.ndim < 2:
            raise AlgebraError(
                f"the latents have the shape {list(pool.shape)}",
                hint="Give a tensor with one in each row; for several sorts, a dictionary of them.",
            )
        return pool

    def evaluate(self, term: Term, assignment: Mapping[str, Element]) -> Element:
        match term:
            case Variable(name):
                return assignment[name]
            case Generator(index):
                return self.generator(index)
            case Apply(operation, arguments):
                return self.operate(operation, *(self.evaluate(a, assignment) for a in arguments))
            case Product(factors):
                return self._product([self.evaluate(factor, assignment) for factor in factors])
            case Power(base, exponent):
                return self._power(self.evaluate(base, assignment), exponent)
            case Combination(summands):
                return self.combine([(c, self.evaluate(part, assignment)) for c, part in summands])
            case Numeral() | Calculation():
                return cast(Element, self.as_column(self._calculate(term, assignment)))

    def as_column(self, numbers: Tensor) -> Tensor:
        """Elements of the sort Real, as `[batch, 1]`. A number without axes is a constant."""
        return numbers.reshape(-1, 1) if numbers.ndim else self.floats(numbers).reshape(1, 1)

    def _calculate(self, term: Term, assignment: Mapping[str, Element]) -> Tensor:
        """Constants have no axes, and take on the dtype and the device of what they meet."""
        match term:
            case Numeral(value):
                return torch.tensor(float(value), dtype=torch.float64, device="cpu")
            case Calculation(function, operands):
                values = [self._calculate(operand, assignment) for operand in operands]
                like = max(values, key=Tensor.dim)
                if like.is_floating_point():
                    values = [x if x.ndim else x.to(like.dtype).to(like.device) for x in values]
                return _ARITHMETIC[function](*values)
        return self.as_column(cast(Tensor, self.evaluate(term, assignment)))

    def value_of(self, term: str | Term, values: Mapping[str, Any]) -> Element:
        """`evaluate`, for a term and values as a user gives them."""
        if isinstance(term, str):
            term = untraced(parse_term)(term, self.theory, values)
        used = variables_of(term)
        missing = [f"`{name}`" for name in used if name not in values]
        if missing:
            raise AlgebraError(f"no value is given for {listing(missing)}")
        assignment = {name: self.element(values[name]) for name in used}
        batches = {name: len(self.coordinates(each)) for name, each in assignment.items()}
        if len(set(batches.values()) - {1}) > 1:
            sizes = listing(f"`{name}` has {size}" for name, size in batches.items())
            raise AlgebraError(f"the batches differ in size: {sizes}")
        return self.evaluate(term, assignment)

    def sides(self, law: Law, values: Mapping[str, Any]) -> list[tuple[Tensor, Tensor]]:
        """The coordinates of the two sides of each equation, broadcast to one shape."""
        assignment = {name: self.element(value) for name, value in values.items()}
        return [
            torch.broadcast_tensors(
                self.coordinates(self.evaluate(equation.lhs, assignment)),
                self.coordinates(self.evaluate(equation.rhs, assignment)),
            )
            for equation in law.equations
        ]

    def side_names(self, law: Law) -> list[tuple[int, str]]:
        """For each pair that `sides` last gave, its equation's number and its part of a tuple."""
        return [(place, "") for place in range(len(law.equations))]

    def sample_values(
        self,
        law: Law,
        count: int,
        rng: torch.Generator | None = None,
        sizes: Mapping[str, int] | None = None,
    ) -> dict[str, Tensor]:
        """Well-shaped values for the variables. `sizes` gives each of `law_sizes(law)`.

        A known refutation comes first, since it may lie where random values never fall.
        """
        values = self.random_values(law, count, rng, sizes)
        for name, value in self.refutation(law).items():
            values[name] = torch.cat([value.to(values[name]), values[name][1:]])
        return values

    @cpu_by_default()
    def random_values(
        self, law: Law, count: int, rng: torch.Generator | None, sizes: Mapping[str, int] | None
    ) -> dict[str, Tensor]:
        if sizes is None:
            sizes = {
                name: int(torch.randint(1, _LARGEST_SAMPLED_EXTENT + 1, (), generator=rng))
                for name in law_sizes(law)
            }
        return {
            variable.name: self.sample(
                variable.sort.name,
                tuple(extent.value(sizes) for extent in variable.sort.extents),
                count,
                rng,
            )
            for variable in law.variables
        }

    def penalty(self, weights: Mapping[str, float], latents: Latents | None = None) -> Tensor:
        """The weighted sum of the named laws' mean squared errors, and of their hinges."""
        from algebra_dsl.laws.conditions import claim_of  # It imports this module.

        total = self.anchor.new_zeros(())
        for name, weight in weights.items():
            total = total + weight * claim_of(self, self.theory.law(name), latents).loss()
        return total

    def binary_operation(self, name: str | None = None) -> str:
        """The named operation, or else the only one, that makes one element of two."""
        closed = [
            each.name
            for each in self.theory.operations
            if [parameter.sort.name for parameter in each.parameters] == [each.result.name] * 2
        ]
        if name is None and len(closed) == 1:
            return closed[0]
        if name is not None and name in closed:
            return name
        wanted = "single operation" if name is None else f"operation `{name}`"
        raise AlgebraError(
            f"{self.theory.name} has no {wanted} that makes one element of two",
            hint=f'Choose one, as in `ad.scan(model, values, operation="{closed[0]}")`.'
            if closed
            else None,
        )

    def _word_operation(self, role: str) -> str:
        name = getattr(self.theory.word_operations, role, None)
        if name is None:
            raise AlgebraError(f"{self.theory.name} has no {role}")
        return name

    def _product(self, factors: Sequence[Element]) -> Element:
        if not factors:
            return self.operate(self._word_operation("identity"))
        product = self._word_operation("product")
        return reduce(lambda left, right: self.operate(product, left, right), factors)

    def _power(self, base: Element, exponent: int) -> Element:
        if exponent < 0:
            base, exponent = self.operate(self._word_operation("inverse"), base), -exponent
        factors = []
        while exponent:
            exponent, odd = divmod(exponent, 2)
            if odd:
                factors.append(base)
            if exponent:
                base = self._product([base, base])
        return self._product(factors)


def law_sizes(law: AnyLaw) -> tuple[str, ...]:
    """The free sizes in the extents of a law's variables."""
    extents = chain.from_iterable(variable.sort.extents for variable in law.variables)
    return tuple(dict.fromkeys(name for extent in extents for name, _ in extent.multiples))


def draw_from(
    latents: Latents, law: Law, rng: torch.Generator | None, least_axes: int
) -> dict[str, Any]:
    """For each variable of `law`, the latents of its sort in a random order."""
    pools = {}
    for variable in law.variables:
        pool = latents.get(variable.sort.name) if isinstance(latents, Mapping) else latents
        if not isinstance(pool, Tensor | TupleRows) or pool.ndim < least_axes or len(pool) == 0:
            raise AlgebraError(
                f"the law `{law.name}` needs latents of sort {variable.sort.name}",
                hint="Give a tensor with one in each row; for several sorts, a dictionary of them.",
            )
        pools[variable.name] = pool
    count = min(map(len, pools.values()), default=0)
    return {
        name: pool[torch.randperm(len(pool), generator=rng, device="cpu")[:count]]
        for name, pool in pools.items()
    }
