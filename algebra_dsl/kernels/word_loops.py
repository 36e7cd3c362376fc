"""The loops along words, compiled by numba. They see bare memory: native.py sizes every buffer.

A *gram* is a run of a few letters, multiplied out once and then used as one factor. With m table
rows besides the identity, gram g followed by row r has the number g m + r, so the first grams are
the rows themselves.

The backward loops carry transposed gradients H, which turns both rules for P M into plain products:
H(P) = M H(P M) and H(M) = H(P M) P. Nothing is inverted, so singular matrices are no special case.

Every loop returns 0, or 1 if it met a letter outside the table.
"""

from algebra_dsl.kernels.stacks import (
    BYTES,
    IDENTITY,
    Address,
    Integers,
    clear,
    copy,
    helper,
    integers,
    multiply,
    multiply_add,
    transpose,
)


def multiply_words(
    shape: Integers,
    rows: int,
    batch: int,
    width: int,
    gram_count: int,
    grams: Address,
    encoding: Address,
    table: Address,
    words: Integers,
    length: int,
    gram_length: int,
    out: Address,
) -> int:
    """Fills `grams` (with two spare stacks) and `encoding`, which the backward loop reads too.

    `encoding` is a flag for each gram, whether it is used, and then `width` codes for each word.
    """
    step = shape[BYTES]
    used, codes = integers(encoding), integers(encoding + 8 * gram_count)
    for gram in range(gram_count):
        used[gram] = 0
    if not _encode(words, batch, length, rows, gram_length, width, codes, used):
        return 1
    _fill_grams(shape, table, rows, gram_count, used, grams)
    for word in range(batch):
        count, result = codes[word * width], out + word * step
        product = grams + codes[word * width + 1] * step if count else shape[IDENTITY]
        if count < 2:
            copy(shape, result, product)
        for index in range(2, count + 1):
            longer = result if index == count else grams + (gram_count + (index & 1)) * step
            multiply(shape, longer, product, grams + codes[word * width + index] * step)
            product = longer
    return 0


@helper
def _encode(
    words: Integers,
    batch: int,
    length: int,
    rows: int,
    gram_length: int,
    width: int,
    codes: Integers,
    used: Integers,
) -> bool:
    """Writes each word as its count of grams and then their numbers, without padding."""
    for word in range(batch):
        count, gram, filled = 0, 0, 0
        for position in range(word * length, (word + 1) * length):
            letter = words[position]
            row = letter + (rows if letter < 0 else 0)
            if row <= 0 or row >= rows:
                if row == 0:
                    continue
                return False
            gram = gram * (rows - 1) + row
            filled += 1
            if filled == gram_length:
                count += 1
                codes[word * width + count], used[gram] = gram, 1
                gram, filled = 0, 0
        if filled:
            count += 1
            codes[word * width + count], used[gram] = gram, 1
        codes[word * width] = count
    return True


@helper
def _fill_grams(
    shape: Integers, table: Address, rows: int, gram_count: int, used: Integers, grams: Address
) -> None:
    """Only those that occur, and their parts: an unused one might overflow."""
    step, base = shape[BYTES], rows - 1
    for gram in range(gram_count - 1, base, -1):
        if used[gram]:
            used[(gram - 1) // base] = used[(gram - 1) % base + 1] = 1
    for gram in range(1, gram_count):
        if used[gram] and gram < rows:
            copy(shape, grams + gram * step, table + gram * step)
        elif used[gram]:
            head, last = (gram - 1) // base, (gram - 1) % base + 1
            multiply(shape, grams + gram * step, grams + head * step, grams + last * step)


def multiply_words_backward(
    shape: Integers,
    rows: int,
    batch: int,
    width: int,
    gram_count: int,
    grams: Address,
    encoding: Address,
    out_gradient: Address,
    scratch: Address,
    table_gradient: Address,
) -> int:
    """Recomputes one word's prefixes at a time. `scratch` is `gram_count + width + 2` stacks."""
    step, base = shape[BYTES], rows - 1
    used, codes = integers(encoding), integers(encoding + 8 * gram_count)
    gram_gradients, carried = scratch, scratch + gram_count * step
    spare, prefixes = carried + step, carried + 2 * step
    for gram in range(gram_count):
        if gram < rows or used[gram]:
            clear(shape, gram_gradients + gram * step)

    for word in range(batch):
        count = codes[word * width]
        if count == 0:
            continue
        first = codes[word * width + 1] * step
        copy(shape, prefixes + step, grams + first)
        for index in range(2, count):
            prefix = prefixes + index * step
            multiply(shape, prefix, prefix - step, grams + codes[word * width + index] * step)
        transpose(shape, carried, out_gradient + word * step)
        for index in range(count, 1, -1):
            factor = codes[word * width + index] * step
            multiply(shape, spare, grams + factor, carried)
            multiply_add(shape, gram_gradients + factor, carried, prefixes + (index - 1) * step)
            carried, spare = spare, carried
        multiply_add(shape, gram_gradients + first, carried, shape[IDENTITY])

    for gram in range(gram_count - 1, base, -1):
        if used[gram]:
            head, last = (gram - 1) // base * step, ((gram - 1) % base + 1) * step
            multiply_add(shape, gram_gradients + head, grams + last, gram_gradients + gram * step)
            multiply_add(shape, gram_gradients + last, gram_gradients + gram * step, grams + head)
    for row in range(rows):
        transpose(shape, table_gradient + row * step, gram_gradients + row * step)
    return 0


def multiply_prefixes(
    shape: Integers,
    table: Address,
    rows: int,
    words: Integers,
    batch: int,
    length: int,
    out: Address,
) -> int:
    step = shape[BYTES]
    for word in range(batch):
        product = shape[IDENTITY]
        for position in range(word * length, (word + 1) * length):
            letter = words[position]
            row = letter + (rows if letter < 0 else 0)
            if row < 0 or row >= rows:
                return 1
            if row:
                multiply(shape, out + position * step, product, table + row * step)
            else:
                copy(shape, out + position * step, product)
            product = out + position * step
    return 0


def multiply_prefixes_backward(
    shape: Integers,
    table: Address,
    rows: int,
    words: Integers,
    batch: int,
    length: int,
    out: Address,
    out_gradient: Address,
    scratch: Address,
    transposed_gradient: Address,
) -> int:
    """Adds to `transposed_gradient`. `scratch` is two stacks."""
    step = shape[BYTES]
    carried, spare = scratch, scratch + step
    for word in range(batch):
        first, last = word * length, (word + 1) * length - 1
        transpose(shape, carried, out_gradient + last * step)
        for position in range(last, first - 1, -1):
            letter = words[position]
            row = letter + (rows if letter < 0 else 0)
            if row < 0 or row >= rows:
                return 1
            if row:
                before = out + (position - 1) * step if position > first else shape[IDENTITY]
                multiply_add(shape, transposed_gradient + row * step, carried, before)
            if position > first:
                transpose(shape, spare, out_gradient + (position - 1) * step)
                multiply_add(shape, spare, table + row * step if row else shape[IDENTITY], carried)
                carried, spare = spare, carried
    return 0
