"""The compiled code itself: other processors, threads, forks and the cache on disk."""

import math
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from algebra_dsl.kernels import jit, letter_table, native, prefix_products, threads, word_product
from algebra_dsl.kernels.matmul import Registers
from tests.kernels.references import (
    assert_agree,
    loop_product,
    random_table,
    random_words,
    value_and_gradient,
)

WORDS = random_words(20, 9, -2, 2)


def everything(logs):
    table = letter_table(logs)
    return word_product(table, WORDS) + prefix_products(table, WORDS).mean(1)


def compute():
    return value_and_gradient(everything, random_table(2, 3) / 4)


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setattr(threads, "_LEAST_WORK_PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)


@pytest.mark.parametrize("registers", [Registers(16, 16), Registers(16, 32), Registers(64, 32)])
def test_the_tiles_of_other_processors(monkeypatch, registers):
    monkeypatch.setattr(jit, "vector_registers", lambda: registers)
    monkeypatch.setattr(jit, "routines", jit.routines.__wrapped__)
    monkeypatch.setattr(native, "_shape", native._shape.__wrapped__)
    table = random_table(5, 29)
    expected = value_and_gradient(loop_product, table, WORDS)
    assert_agree(value_and_gradient(word_product, table, WORDS), expected)


def test_shares_follow_torch_and_cover_the_batch(three_threads):
    assert threads.split(10, 100) == [slice(0, 3), slice(3, 6), slice(6, 10)]
    assert threads.split(1, 100) == [slice(0, 1)]


def test_threads_agree_with_one_thread_and_repeat_bit_for_bit(request):
    alone = compute()
    request.getfixturevalue("three_threads")
    first = compute()
    assert_agree(first, alone)
    assert all(all(map(torch.equal, compute(), first)) for _ in range(10))


def test_an_error_in_another_thread_reaches_the_caller(three_threads):
    with pytest.raises(IndexError):
        word_product(random_table(5, 3), torch.tensor([[1], [1], [9]]))


def test_an_interrupt_reaches_the_caller(three_threads):
    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        threads.run_all([lambda: 0, interrupted, lambda: 0])


def test_callers_on_many_threads(three_threads):
    expected = compute()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: compute(), range(20)))
    assert all(all(map(torch.equal, result, expected)) for result in results)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_can_use_threads_and_compile(three_threads):
    expected = compute()

    def work():
        word_product(random_table(5, 19), WORDS)
        assert all(map(torch.equal, compute(), expected))

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.slow
def test_a_warm_process_never_imports_numba():
    compute()
    script = (
        "import sys; from tests.kernels.test_native_code import compute; compute();"
        "sys.exit('numba' in sys.modules)"
    )
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    assert subprocess.run([sys.executable, "-c", script], cwd=root).returncode == 0


def test_a_damaged_cache_is_compiled_anew(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    jit.loop.__wrapped__("multiply_prefixes")
    (cached,) = tmp_path.iterdir()
    cached.write_bytes(cached.read_bytes()[:-100])
    assert jit._cached_code("multiply_prefixes") is None
    jit.loop.__wrapped__("multiply_prefixes")
    assert jit._cached_code("multiply_prefixes") is not None


def test_only_a_compilation_is_announced(tmp_path, monkeypatch, capsys):
    jit.loop("multiply_words")
    jit._announce_compilation.cache_clear()
    capsys.readouterr()
    jit.loop.__wrapped__("multiply_words")
    assert capsys.readouterr() == ("", "")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    jit.loop.__wrapped__("multiply_words")
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("compiling")) == ("", 1)


def test_nowhere_to_write_the_cache(tmp_path, monkeypatch):
    expected = compute()
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file" / "cache"))
    fresh, loop = jit.loop.__wrapped__("multiply_prefixes"), jit.loop
    monkeypatch.setattr(
        jit, "loop", lambda name: fresh if name == "multiply_prefixes" else loop(name)
    )
    assert all(map(torch.equal, compute(), expected))


def test_loops_of_another_version_are_never_loaded(monkeypatch):
    compute()
    monkeypatch.setattr(jit, "_IMPORTED_SOURCES", b"before an upgrade")
    with pytest.raises(RuntimeError, match="restart Python"):
        jit.loop.__wrapped__("multiply_words")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("size", [1, 2, 7, 10])
def test_no_loop_writes_outside_its_buffers(monkeypatch, three_threads, size, dtype):
    margin, guarded = 1000, []

    def new_empty(like, shape):
        count = shape if isinstance(shape, int) else math.prod(shape)
        guarded.append(like.new_full((count + 2 * margin,), 77))
        return guarded[-1][margin:-margin].view(shape).detach()

    monkeypatch.setattr(torch.Tensor, "new_empty", new_empty)
    value_and_gradient(everything, random_table(2, size, (2,), dtype))
    assert len(guarded) > 10
    assert all((torch.cat([each[:margin], each[-margin:]]) == 77).all() for each in guarded)


def test_a_missing_private_call_of_torch_leads_to_the_plain_path(monkeypatch):
    from algebra_dsl.kernels.dispatch import runs_natively

    table = torch.eye(2).repeat(3, 1, 1)
    assert runs_natively(table)
    monkeypatch.delattr(torch._C, "_has_storage")
    assert not runs_natively(table)
    assert word_product(table, torch.tensor([[1, -1]])).equal(table[:1])
