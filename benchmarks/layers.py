"""`states`, `act` and the default flow inside a network, forward and backward, on one thread."""

import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

import algebra_dsl as ad
from benchmarks.timing import best_times
from benchmarks.word_models import random_words

BATCH, LENGTH, SIZE = 32, 512, 32
Job = Callable[[], object]


def compiled(theory: str, algebra: str) -> ad.Model:
    return ad.parse(f"model M of {theory} {{ algebra {algebra} }}").compile()


def training_step(module: nn.Module, outputs: Callable[[], list[Tensor]]) -> Job:
    """The gradients that come back are random, as in a network."""
    slopes = [torch.randn_like(each) for each in outputs()]

    def job() -> None:
        module.zero_grad()
        torch.autograd.backward(outputs(), slopes)

    return job


def seconds(jobs: dict[str, Job]) -> dict[str, float]:
    return best_times(jobs, clock=time.process_time)


def states() -> None:
    gru, start = nn.GRU(SIZE, SIZE, batch_first=True), torch.randn(SIZE)
    inputs = torch.randn(BATCH, LENGTH, SIZE, requires_grad=True)

    def job(generators: int, steps: Tensor, options: str = "") -> Job:
        model = compiled(f"Free({generators})", f"matrices(dim={SIZE}, orthogonal=true{options})")
        return training_step(model, lambda: [model.states(steps, start)])

    rows = torch.randn(BATCH, LENGTH, 4, requires_grad=True)
    times = seconds(
        {
            "nn.GRU": training_step(gru, lambda: [gru(inputs)[0]]),
            "letters, 9 generators (target 4x)": job(9, random_words(9, BATCH, LENGTH)),
            "letters, 120 generators": job(120, random_words(120, BATCH, LENGTH)),
            "letters, 32,000 generators": job(32_000, random_words(32_000, BATCH, LENGTH)),
            "rows of 4 floats (target 0.5x)": job(4, rows),
        }
    )
    print(f"`states` on {BATCH} x {LENGTH} steps at size {SIZE}, and its speed over the GRU's")
    for name, each in times.items():
        print(f"  {name:36}{each * 1e3:8.1f} ms {times['nn.GRU'] / each:6.2f}x")


def vocabularies() -> None:
    def job(generators: int) -> Job:
        model, words = (
            compiled(f"Free({generators})", "matrices(dim=16)"),
            random_words(generators, 1, 8),
        )
        return training_step(model, lambda: [model(words)])

    print("Eight tokens at size 16")
    for name, each in seconds(
        {f"{n:,} generators": job(n) for n in (100, 10_000, 100_000)}
    ).items():
        print(f"  {name:36}{each * 1e3:8.1f} ms")


def rotary() -> None:
    try:
        from transformers.models.llama import modeling_llama as llama
    except ImportError:
        print("The comparison with Llama needs `pip install transformers`.")
        return

    def compare(batch: int, heads: int, length: int, dim: int) -> None:
        waves = llama.LlamaRotaryEmbedding(
            llama.LlamaConfig(hidden_size=dim, num_attention_heads=1)
        )
        # Attention takes its heads out of the last axis, so they are not contiguous.
        pair = [
            torch.randn(batch, length, heads, dim).transpose(1, 2).requires_grad_() for _ in "qk"
        ]
        holder, numbers = nn.ParameterList(pair), torch.arange(length)[None]
        (queries, keys), positions = holder, numbers.T.float()

        def ours(options: str) -> Job:
            model = compiled("Free(1)", f"rotations(dim={dim}, base=10000{options})")
            return training_step(holder, lambda: [model.act(positions, each) for each in holder])

        def theirs() -> list[Tensor]:
            return list(llama.apply_rotary_pos_emb(queries, keys, *waves(queries, numbers)))

        jobs = {
            "llama": training_step(holder, theirs),
            "fixed": ours(""),
            "learned": ours(", learned=true"),
        }
        times = seconds(jobs)
        ratios = (f"{name} {times[name] / times['llama']:.2f}x" for name in ("fixed", "learned"))
        print(f"  {[batch, heads, length, dim]!s:24}{times['llama'] * 1e3:8.2f} ms  ", *ratios)

    print("Queries and keys under Llama's rotary code, and the time of `act` over it (target 1.2x)")
    for shape in ((8, 8, 512, 64), (1, 32, 2048, 128), (2, 4, 128, 32), (1, 8, 1, 64)):
        compare(*shape)


def flows() -> None:
    def measure(dim: int) -> tuple[int, float]:
        model = compiled("Semigroup", f"transport(vectors({dim}, product=x + y))")
        x, y = torch.randn(2, 64, dim)
        job = training_step(model, lambda: [model.evaluate("x y", x=x, y=y)])
        return sum(each.numel() for each in model.parameters()), seconds({"": job})[""]

    print("The default flow of `transport`, on a product of 64 pairs")
    for dim in (256, 768, 2048, 4096):
        weights, each = measure(dim)
        print(f"  size {dim:5}{each * 1e3:8.0f} ms {each / weights * 1e9:6.1f} ns for each weight")


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    states()
    vocabularies()
    rotary()
    flows()
