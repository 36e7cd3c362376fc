"""LLVM IR for the arithmetic on vectors, with their size fixed at compile time.

Matrices are contiguous `[size, size]`, strides count entries, and every count is at least 1.
"""

from __future__ import annotations

from collections.abc import Iterator

from llvmlite import ir

from algebra_dsl.kernels.matmul import INDEX, Registers, Routine

VECTOR_ROUTINES = ("move", "add_mixtures", "dot", "transpose")

_PANEL_VECTORS = 4
_CHAINS = 8
"""Sums that must be under way at once, to hide the latency of a multiply-add."""

_Vectors = list[tuple[int, int]]


def vector_routines_ir(size: int, item_bytes: int, registers: Registers) -> str:
    """A module with `VECTOR_ROUTINES`."""
    module, lanes = ir.Module(), registers.width_bytes // item_bytes
    _VectorRoutine(module, "move", "pppi", size, item_bytes, ir.DoubleType()).move(lanes)
    _VectorRoutine(module, "add_mixtures", "iippiipii", size, item_bytes).add_mixtures(lanes)
    _VectorRoutine(module, "dot", "ipp", size, item_bytes, ir.DoubleType()).dot(lanes)
    Routine(module, "transpose", "ipp", size, item_bytes).transpose()
    return str(module)


class _VectorRoutine(Routine):
    def move(self, lanes: int) -> None:
        """`out = vector @ matrix / divisor`. Returns the sum of its absolute values."""
        builder, (out, vector, matrix, whole) = self.builder, self.function.args
        divisor, size = builder.sitofp(whole, self.scalar), [self.scalar(0)]
        for column, vectors in self._panels(lanes, size):
            chains, count = min(self.size, -(-_CHAINS // len(vectors))), len(vectors)
            totals = self._zeros(vectors) * chains
            for inner, steps in self._tiles(chains, carried=totals):
                weights, rows = self._at(vector, 0, inner), self._at(matrix, inner, column)
                for step in range(steps):
                    for place, (start, length) in enumerate(vectors, step * count):
                        weight = self._broadcast(self._at(weights, 0, step), length)
                        row = self._load(rows, step, start, length)
                        totals[place] = self._add_product(totals[place], weight, row)
            for place, (start, length) in enumerate(vectors):
                sums = totals[place::count]
                while len(sums) > 1:
                    sums = [*sums[2:], builder.fadd(*sums[:2])]
                result = builder.fdiv(sums[0], self._splat(divisor, length))
                target = self._vector_at(self._at(out, 0, column), 0, start, length)
                builder.store(result, target, align=self.item_bytes)
                size[0] = self._add_lanes(size[0], self._intrinsic("fabs", result.type, result))
        self._return(size[0])

    def add_mixtures(self, lanes: int) -> None:
        """For each of `lines` rows of `out`: add `count` vectors, each times its weight.

        Weights and vectors each come with two strides: to the next line, and to the next term.
        """
        builder = self.builder
        lines, count, out, weights, *weight_steps, rows, line_step, term_step = self.function.args

        def at(first: ir.Value, line: ir.Value, term: ir.Value, *steps: ir.Value) -> ir.Value:
            offset = builder.add(builder.mul(line, steps[0]), builder.mul(term, steps[1]))
            return builder.gep(first, [offset])

        for column, vectors in self._panels(lanes):
            for line in self._loop(lines):
                target = self._at(out, line, column)
                totals = [self._load(target, 0, *vector) for vector in vectors]
                for term in self._loop(count, totals):
                    row = at(self._at(rows, 0, column), line, term, line_step, term_step)
                    for place, vector in enumerate(vectors):
                        weight = self._broadcast(at(weights, line, term, *weight_steps), vector[1])
                        entries = self._load(row, 0, *vector)
                        totals[place] = self._add_product(totals[place], weight, entries)
                for vector, total in zip(vectors, totals, strict=True):
                    builder.store(total, self._vector_at(target, 0, *vector), align=self.item_bytes)
        builder.ret_void()

    def dot(self, lanes: int) -> None:
        """The sum of the products of the entries, over `lines` rows of two matrices."""
        (lines, *pair), result = self.function.args, [self.scalar(0)]
        for column, vectors in self._panels(lanes, result):
            totals = self._zeros(vectors)
            for line in self._loop(lines, totals):
                for place, vector in enumerate(vectors):
                    factors = (self._load(self._at(x, line, column), 0, *vector) for x in pair)
                    totals[place] = self._add_product(totals[place], *factors)
            for total in totals:
                result[0] = self._add_lanes(result[0], total)
        self._return(result[0])

    def _panels(
        self, lanes: int, carried: list[ir.Value] | None = None
    ) -> Iterator[tuple[ir.Value | int, _Vectors]]:
        """The first column of each panel, and the start and length of each register in it."""
        for column, width in self._tiles(lanes * _PANEL_VECTORS, carried):
            yield column, [(start, min(lanes, width - start)) for start in range(0, width, lanes)]

    def _zeros(self, vectors: _Vectors) -> list[ir.Value]:
        return [ir.VectorType(self.scalar, length)(None) for _, length in vectors]

    def _splat(self, value: ir.Value, length: int) -> ir.Value:
        one = self.builder.insert_element(ir.VectorType(self.scalar, 1)(None), value, INDEX(0))
        return self.builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), length)(None))

    def _add_lanes(self, total: ir.Value, vector: ir.Value) -> ir.Value:
        return self._intrinsic("vector.reduce.fadd", self.scalar, total, vector)

    def _intrinsic(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        name = f"llvm.{name}.v{arguments[-1].type.count}f{8 * self.item_bytes}"
        module, kind = self.function.module, ir.FunctionType(result, [x.type for x in arguments])
        function = module.globals.get(name) or ir.Function(module, kind, name)
        return self.builder.call(function, arguments, fastmath=("reassoc",))

    def _return(self, value: ir.Value) -> None:
        self.builder.ret(self.builder.fpext(value, ir.DoubleType()))
