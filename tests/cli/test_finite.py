"""From a table of words to a presentation, a trained model, and its picture."""

import itertools
import json
from pathlib import Path

import pytest

from algebra_dsl.algebras.finite import automaton_fitting
from algebra_dsl.cli import main


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_words(letters, label, gap=" "):
    words = [word for size in range(1, 8) for word in itertools.product(letters, repeat=size)]
    rows = [f"{gap.join(word)},{label(word)}" for word in words]
    Path("words.csv").write_text("\n".join(["word,label", *rows]))


def output_of(command, capsys):
    capsys.readouterr()
    assert main(command.split()) == 0
    return capsys.readouterr().out


def test_a_discovered_automaton_can_be_trained_and_read(capsys):
    write_words("ab", lambda word: ("even", "odd")[word.count("a") % 2], gap="")
    found = json.loads(output_of("discover --data words.csv --target label --json", capsys))
    assert (found["relations"], found["error"]) == (["b = 1", "a^2 = 1"], 0)
    assert "every law is exact" in output_of(
        "train discovered.alg --data words.csv --out m", capsys
    )
    assert output_of("represent m", capsys).splitlines()[-2:] == [
        "0: even       1  0",
        "1: odd        0  1",
    ]
    assert json.loads(output_of("represent m --json", capsys))["transitions"] == [[1, 0], [0, 1]]
    output_of("report m --out m.html", capsys)
    assert all(
        text in Path("m.html").read_text() for text in ("The states, of", "What was learned")
    )


def test_labels_that_are_letters_give_a_table(capsys):
    write_words(["low", "high"], lambda word: word[-1])
    text = output_of("discover --data words.csv --target label", capsys)
    assert all(part in text for part in ("conjecture", "low high = high", "table(size=32)"))
    output_of("train discovered.alg --data words.csv --out m", capsys)
    rows = output_of("represent m", capsys).splitlines()[-2:]
    assert [row.split() for row in rows] == [["high", "high", "low"], ["low", "high", "low"]]


def test_random_labels_give_no_conjecture(monkeypatch):
    monkeypatch.setattr(automaton_fitting, "_EDITS", 400)
    write_words("ab", lambda word: int("".join(word), 16) ** 3 % 1009 % 2)
    assert main(["discover", "--data", "words.csv", "--target", "label", "--size", "2"]) == 1
    assert not Path("discovered.alg").exists()


@pytest.mark.parametrize(("letters", "gap"), [("01", ""), (["SYN+ACK", "for"], " ")])
def test_letters_may_be_any_symbols(letters, gap, capsys):
    write_words(letters, lambda word: str(len(word) % 2), gap=gap)
    text = output_of("discover --data words.csv --target label", capsys)
    assert f'"{letters[1]}" = "{letters[0]}"' in text
    output_of("train discovered.alg --data words.csv --out m", capsys)
    output_of("check m --pairs 20", capsys)
