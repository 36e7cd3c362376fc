"""Any text either parses or raises AlgebraError."""

import random
from collections import Counter, defaultdict

import pytest
from lark import Lark
from pygments.token import Error, Keyword, Name

from algebra_dsl.errors import AlgebraError
from algebra_dsl.syntax import parse_term, parse_theory, read_word
from algebra_dsl.syntax.foreign.script_parser import script_parser
from algebra_dsl.syntax.highlighting import AlgLexer
from algebra_dsl.syntax.parse.parser import grammar_file, language_parser

TERMINALS = {
    "NAME": "a a a b b n x ab A e s σ₁ G Grid Tile Cyclic Coxeter SE2 product meet len inf all",
    "NUMBER": "0 1 1 2 3 0.5 99999999999",
    "DECIMAL": "0 1 2 3 1e3 0.5 99999999999",
    "IRREPS": "0e 2x1o",
    "STRING": '"a" "" "a^2"',
    "SYMBOL": "* * + - / & | ·",
    "NULLARY": "⊤ ∞",
    "SUPERSCRIPT": "² ⁻¹ ⁿ",
    "POWER": "^ **",
    "TIMES": "* / // %",
    "MINUS": "-",
    "COMPARE": "< != ==",
    "KIND": "theory group monoid semigroup lie",
    "PRESENTED": "monoid lie semigroup",
    "PART": "algebra readout task invariant",
    "DEMAND": "exact regularize check",
    "ELLIPSIS": "...",
    "ANGLE_OPEN": "<",
    "ANGLE_CLOSE": ">",
    "CALL_OPEN": "\b(",
    "INDEX_OPEN": "\b[",
    "_SUBSCRIPT": "\b_{",
    "_MID": "|",
    "_ARROW": "->",
}
SCRIPT_TERMINALS = TERMINALS | {
    "NAME": "F F a a r FreeGroup Group quo Comm One Add Append ParseRelators DirectProduct Size",
    "NUMBER": "0 1 2 99999999999",
    "SYMBOL": "* / !",
    "POWER": "^",
}
FRAMES = [
    ("source", "{}"),
    ("value", "{}"),
    ("value", "Coxeter({})"),
    ("term", "<a, b, s[1..2] | {}>"),
    ("term", "monoid <a, b | {}>"),
    ("term", "lie <a, b, x | [a, b] = {}>"),
    ("term", "theory X extends Lattice {{ law l(a, b, x): {} = a }}"),
    ("term", "theory X extends Grid {{ law l(a, b, x): {} = a }}"),
    ("term", "theory X extends Group {{ sort Tile law l(a, b): {} = a }}"),
    ("body", "group X(n) {{ generators a, b {} }} group G = X(2)"),
    ("body", "theory X extends Grid {{ {} }}"),
    ("body", "lie X {{ generators a, b {} }}"),
    ("clause", "model M of Group {{ algebra m {} }}"),
]


class Sentences:
    """Random derivations from the rules of a parser, kept short by a bias to short rules."""

    def __init__(self, parser, terminals, seed):
        self.parser, self.terminals, self.random = parser, terminals, random.Random(seed)
        self.rules = defaultdict(list)
        for rule in parser.rules:
            self.rules[rule.origin.name].append([symbol.name for symbol in rule.expansion])
        self.heights = defaultdict(lambda: 99)
        for _ in range(20):
            for name, expansions in self.rules.items():
                self.heights[name] = min(map(self.height, expansions))

    def height(self, expansion):
        return 1 + max((self.heights[name] for name in expansion if name in self.rules), default=0)

    def derive(self, name, branching=0.7):
        if name not in self.rules:
            pattern = self.parser.get_terminal(name).pattern
            usual = pattern.value if pattern.type == "str" else name.strip("_").lower()
            return self.random.choice(self.terminals.get(name, usual).split())
        expansions = self.rules[name]
        if self.random.random() > branching:
            expansions = [each for each in expansions if self.height(each) == self.heights[name]]
        expansion = self.random.choice(expansions)
        branching *= 0.6 if len(expansion) > 1 else 0.97
        return " ".join(self.derive(part, branching) for part in expansion).replace(" \b", "")

    def damaged(self, text):
        place = self.random.randrange(len(text) + 1)
        inserted = self.random.choice(["", *"()[]{}<>|,=^_\\$#\"'\0\n²é٣\u200b\ud800𝑎"])
        return text[:place] + inserted + text[place + self.random.randrange(3) :]


def outcome(read, *arguments):
    """The result, or the AlgebraError. Any other exception fails the test."""
    try:
        return read(*arguments)
    except AlgebraError as error:
        return error


def verdict(result):
    if not isinstance(result, AlgebraError):
        return "read"
    assert "__ANON" not in str(result)
    return "unparsed" if result.message.startswith(("unexpected", "the text ends")) else "refused"


@pytest.mark.parametrize(
    ("name", "starts"), [("language", ["source", "term"]), ("script", "script")]
)
def test_the_grammar_has_no_conflicts(name, starts):
    assert Lark(grammar_file(f"{name}.lark"), parser="lalr", start=starts, strict=True).rules


@pytest.mark.parametrize(("rule", "frame"), FRAMES)
@pytest.mark.sweep
def test_derived_and_damaged_texts(rule, frame):
    sentences, seen = Sentences(language_parser(), TERMINALS, frame), Counter()
    for _ in range(120):
        text = frame.format(sentences.derive(rule))
        for variant in (text, sentences.damaged(text)):
            theory = outcome(parse_theory, variant)
            seen[verdict(theory)] += 1
            if verdict(theory) == "read":
                assert parse_theory(str(theory)) == theory, variant
    assert seen["read"] + seen["refused"] > 80  # These got past the parser.


def test_derived_and_damaged_words_and_terms():
    sentences, seen = Sentences(language_parser(), TERMINALS, 0), Counter()
    group, lie = parse_theory("<a, b | >"), parse_theory("SE2")
    for _ in range(300):
        text = sentences.derive("term")
        for variant in (text, sentences.damaged(text)):
            seen[verdict(outcome(read_word, variant, group))] += 1
            verdict(outcome(parse_term, variant, lie, "abx"))
    assert min(seen["read"], seen["refused"], seen["unparsed"]) > 30


@pytest.mark.parametrize("notation", ["gap", "magma"])
def test_derived_and_damaged_scripts(notation):
    sentences, seen = Sentences(script_parser(), SCRIPT_TERMINALS, notation), Counter()
    for _ in range(300):
        text = f'F := FreeGroup("a"); r := [a]; {sentences.derive("statement")}; G := F / r;'
        for variant in (text, sentences.damaged(text)):
            seen[verdict(outcome(parse_theory, variant, notation))] += 1
    assert min(seen["read"], seen["refused"], seen["unparsed"]) > 30


def test_highlighting_keeps_the_text_and_marks_keywords():
    text = grammar_file("prelude.alg")
    tokens = list(AlgLexer().get_tokens(text))
    assert "".join(piece for _, piece in tokens) == text
    assert {(Keyword, "law"), (Name.Class, "Braid"), (Name.Function, "far")} <= set(tokens)
    assert all(kind is not Error for kind, _ in tokens)
