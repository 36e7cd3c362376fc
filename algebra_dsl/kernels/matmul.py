"""LLVM IR for the arithmetic on small matrices, with their size fixed at compile time.

Each routine takes `(blocks, out, *operands)`, all contiguous `[blocks, size, size]`, and `out`
overlaps no operand. This is the only code that depends on the size, and it compiles in a moment.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from llvmlite import ir

ROUTINES = ("multiply", "multiply_add", "transpose")

INDEX = ir.IntType(64)
_LANE = ir.IntType(32)
_PANEL_VECTORS = 3
_UNROLLED_STEPS = 2


@dataclass(frozen=True)
class Registers:
    """A processor's vector registers."""

    width_bytes: int
    count: int


def routines_ir(size: int, item_bytes: int, registers: Registers) -> str:
    """A module with `ROUTINES`: `out = a @ b`, `out += a @ b` and `out = a.T`."""
    module = ir.Module()
    Routine(module, "multiply", "ippp", size, item_bytes).product(registers, accumulate=False)
    Routine(module, "multiply_add", "ippp", size, item_bytes).product(registers, accumulate=True)
    Routine(module, "transpose", "ipp", size, item_bytes).transpose()
    return str(module)


class Routine:
    """Writes one function. A Python `for` over `_loop` or `_tiles` emits a loop around its body."""

    def __init__(
        self,
        module: ir.Module,
        name: str,
        kinds: str,
        size: int,
        item_bytes: int,
        result: ir.Type | None = None,
    ) -> None:
        """`kinds` has a letter for each argument: `i` for an integer, and `p` for a pointer."""
        self.size, self.item_bytes = size, item_bytes
        self.scalar = ir.FloatType() if item_bytes == 4 else ir.DoubleType()
        arguments = [INDEX if kind == "i" else self.scalar.as_pointer() for kind in kinds]
        signature = ir.FunctionType(result or ir.VoidType(), arguments)
        self.function = ir.Function(module, signature, name)
        self.builder = ir.IRBuilder(self.function.append_basic_block())

    def product(self, registers: Registers, accumulate: bool) -> None:
        """Cuts the result into tiles that stay in registers while the inner index runs."""
        lanes = registers.width_bytes // self.item_bytes
        accumulators = registers.count * 3 // 4
        for out, left, right in self._blocks():
            for column, width in self._tiles(lanes * _PANEL_VECTORS):
                vectors = [(start, min(lanes, width - start)) for start in range(0, width, lanes)]
                row_tiles = -(-self.size // (accumulators // len(vectors)))
                for row, height in self._tiles(-(-self.size // row_tiles)):
                    corners = self._at(out, row, column), self._at(left, row, 0)
                    self._tile(*corners, self._at(right, 0, column), height, vectors, accumulate)

    def transpose(self) -> None:
        for out, matrix in self._blocks():
            for row in self._loop(INDEX(self.size)):
                for column, width in self._tiles(16):
                    source, target = self._at(matrix, column, row), self._at(out, row, column)
                    for step in range(width):
                        entry = self.builder.load(self._at(source, step, 0))
                        self.builder.store(entry, self._at(target, 0, step))

    def _tile(
        self,
        out: ir.Value,
        left: ir.Value,
        right: ir.Value,
        height: int,
        vectors: list[tuple[int, int]],
        accumulate: bool,
    ) -> None:
        """`height` rows of the product. `vectors` has each register's first column and length."""
        builder = self.builder
        cells = [(row, *vector) for row in range(height) for vector in vectors]
        totals = [
            self._load(out, *cell) if accumulate else ir.VectorType(self.scalar, cell[2])(None)
            for cell in cells
        ]
        for inner, steps in self._tiles(_UNROLLED_STEPS, carried=totals):
            for step in range(steps):
                column = self._at(self._at(left, 0, inner), 0, step)
                factors = self._at(right, inner, 0)
                loaded = {vector: self._load(factors, step, *vector) for vector in vectors}
                for index, (row, start, length) in enumerate(cells):
                    weight = self._broadcast(self._at(column, row, 0), length)
                    totals[index] = self._add_product(totals[index], weight, loaded[start, length])
        for cell, total in zip(cells, totals, strict=True):
            builder.store(total, self._vector_at(out, *cell), align=self.item_bytes)

    def _add_product(self, total: ir.Value, left: ir.Value, right: ir.Value) -> ir.Value:
        term = self.builder.fmul(left, right, flags=["contract"])
        return self.builder.fadd(total, term, flags=["contract"])

    def _blocks(self) -> Iterator[list[ir.Value]]:
        """The whole function: its body runs on each block's matrices."""
        blocks, *stacks = self.function.args
        for block in self._loop(blocks):
            first_row = self.builder.mul(block, INDEX(self.size))
            yield [self._at(stack, first_row, 0) for stack in stacks]
        self.builder.ret_void()

    def _tiles(
        self, extent: int, carried: list[ir.Value] | None = None
    ) -> Iterator[tuple[ir.Value | int, int]]:
        """Start and length of the pieces of one axis: a loop of whole pieces, then the rest."""
        whole, rest = divmod(self.size, extent)
        if whole:
            for piece in self._loop(INDEX(whole), carried):
                yield self.builder.mul(piece, INDEX(extent)), extent
        if rest:
            yield whole * extent, rest

    def _loop(self, count: ir.Value, carried: list[ir.Value] | None = None) -> Iterator[ir.Value]:
        """The counter of a loop that runs `count` times, and at least once.

        What the body assigns to the items of `carried` reaches its next run.
        """
        builder, carried = self.builder, carried or []
        before, body = builder.block, builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        first = [INDEX(0), *carried]
        counter, *carried[:] = current = [builder.phi(value.type) for value in first]
        yield counter
        following = [builder.add(counter, INDEX(1)), *carried]
        for phi, initial, later in zip(current, first, following, strict=True):
            phi.add_incoming(initial, before)
            phi.add_incoming(later, builder.block)
        after = builder.append_basic_block()
        builder.cbranch(builder.icmp_signed("<", following[0], count), body, after)
        builder.position_at_end(after)

    def _at(self, matrix: ir.Value, row: ir.Value | int, column: ir.Value | int) -> ir.Value:
        row, column = (INDEX(axis) if isinstance(axis, int) else axis for axis in (row, column))
        offset = self.builder.add(self.builder.mul(row, INDEX(self.size)), column)
        return self.builder.gep(matrix, [offset])

    def _vector_at(self, matrix: ir.Value, row: int, column: int, length: int) -> ir.Value:
        vector = ir.VectorType(self.scalar, length)
        return self.builder.bitcast(self._at(matrix, row, column), vector.as_pointer())

    def _load(self, matrix: ir.Value, row: int, column: int, length: int) -> ir.Value:
        pointer = self._vector_at(matrix, row, column, length)
        return self.builder.load(pointer, align=self.item_bytes)

    def _broadcast(self, pointer: ir.Value, length: int) -> ir.Value:
        entry = self._load(pointer, 0, 0, 1)
        return self.builder.shuffle_vector(entry, entry, ir.VectorType(_LANE, length)(None))
