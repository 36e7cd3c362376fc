import re
from pathlib import Path

from algebra_dsl import limits
from algebra_dsl.syntax import parse_document, parse_theory
from algebra_dsl.syntax.expand.namespace import prelude

PAGE = (Path(__file__).parents[2] / "docs/reference/language.md").read_text(encoding="utf-8")


def test_the_examples_are_in_the_language():
    document = parse_document("\n".join(re.findall(r"```alg\n(.*?)```", PAGE, re.DOTALL)))
    assert len(document.theory("Hecke(3, 4)").relations) == 3
    assert {"A5", "Boolean", "Mosaic", "Sl2"} <= set(document.theory_names)


def test_each_listed_symbol_can_be_declared_and_printed():
    symbols = re.search(r"between them\) \| `(.*?)`", PAGE)[1].replace(r"\|", "|").split()
    assert len(symbols) > 20
    for symbol in symbols:
        theory = parse_theory(
            f"theory X {{ op f(x, y) as {symbol} op g(x) as {symbol} "
            "law l(a): f(a, g(a)) = g(g(a)) }"
        )
        assert [operation.symbol for operation in theory.operations] == [symbol, symbol]
        assert parse_theory(str(theory)) == theory


def test_the_prelude_is_listed():
    assert [name for name in prelude() if f"`{name}" not in PAGE] == ["CoxeterGenerators"]


def test_the_limits_of_the_language_are_listed():
    names = (
        "FILE_BYTES",
        "TOKENS",
        "GENERATORS",
        "RELATIONS",
        "EXPANDED_LETTERS",
        "EXPANSION_STEPS",
    )
    assert all(f" {getattr(limits, f'MAX_{name}'):,} " in PAGE for name in names)
