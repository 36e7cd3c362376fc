"""The examples' own parts. Their full runs take minutes, and their READMEs give the results."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch

import algebra_dsl as ad
from examples.braid3.data import multiplicities
from examples.distance import run as distance
from examples.finite import tables
from examples.layers import run as layers
from examples.particles import charges, leptons
from examples.relations import run as relations
from examples.rotated_digits.clouds import to_clouds, turn_clouds
from examples.sentences.data import DATA_SETS, read_splits
from examples.sentences.models import MODELS, TokenConv, build_encoder, count_parameters
from examples.sentences.vectors import file_vectors
from examples.sequence_baselines import WordLSTM, WordMLP, WordTransformer

EXAMPLES = Path(__file__).parents[1] / "examples"
VECTORS = {"good": [1.0, 2.0], "film": [3.0, -4.0]}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*/*.alg")), ids=lambda p: p.parent.name)
def test_every_model_compiles(path):
    program = ad.load(path)
    assert program.model_names or program.theory_names
    for name in program.model_names:
        assert program.compile(name).law_loss().isfinite()


def test_the_closed_form_gives_the_published_braid_labels(data_folder):
    with (data_folder / "words" / "braid3.csv").open() as file:
        _, *rows = csv.reader(file)
    assert len(rows) == 5461
    assert all(multiplicities(json.loads(word)) == tuple(map(int, rest)) for word, *rest in rows)


@pytest.mark.parametrize(
    "build",
    [lambda: WordMLP(2, 8, [4], 3), lambda: WordLSTM(2, 4, 3), lambda: WordTransformer(2, 8, 1, 3)],
)
def test_padding_does_not_handicap_the_baselines(build):
    baseline = build()
    padded = baseline(torch.tensor([[1, -2, 0, 0]]))
    torch.testing.assert_close(padded, baseline(torch.tensor([[1, -2]])))


def test_turning_a_cloud_matches_turning_its_image():
    image = torch.zeros(1, 28, 28)
    image[0, 4, 9], image[0, 20, 15] = 1, 0.5
    turned = turn_clouds(to_clouds(image), torch.tensor([torch.pi / 2]))
    torch.testing.assert_close(turned[:, :2], to_clouds(image.rot90(1, (1, 2)))[:, :2])


@pytest.mark.parametrize("window", [3, 4])
def test_the_baseline_convolution_is_conv1d(window):
    layer, table, tokens = TokenConv(3, 2, window), torch.randn(9, 3), torch.randint(1, 9, (2, 6))
    padded = torch.nn.functional.pad(table[tokens].mT, ((window - 1) // 2, window // 2))
    torch.testing.assert_close(layer(table, tokens != 0, tokens), layer.conv(padded).mT)


def test_the_shallow_baselines_have_as_many_parameters_as_sclie():
    group = ad.load(EXAMPLES / "sentences" / "model.alg").theory("Lift")
    sizes = {name: count_parameters(build_encoder(name, 384, group)) for name in MODELS}
    assert all(1 <= sizes[name] / sizes["SCLie"] < 1.02 for name in ("SCNN", "Linear"))


def test_the_sentence_splits_keep_every_row(data_folder):
    rows = {name: sum(map(len, read_splits(data_folder / "sentences", name))) for name in DATA_SETS}
    published = {"CR": 3775, "MPQA": 10606, "TREC": 5952, "SST": 9613, "MR": 10662, "Subj": 10000}
    assert rows == published


@pytest.mark.parametrize("name", ["glove.txt", "word2vec.txt", "word2vec.bin"])
def test_vector_files_are_read(tmp_path, name):
    def entry(word, vector):
        if name.endswith(".bin"):
            return word.encode() + b" " + np.array(vector, "<f4").tobytes() + b"\n"
        return f"{word} {vector[0]} {vector[1]}\n".encode()

    header = b"2 2\n" if name.startswith("word2vec") else b""
    (tmp_path / name).write_bytes(header + b"".join(map(entry, VECTORS, VECTORS.values())))
    vectors = file_vectors(tmp_path / name, ["Good film"])
    rows = vectors.table[vectors.tokenize("Good film")]
    torch.testing.assert_close(rows / rows[0, 0], torch.tensor([*VECTORS.values()]))


@pytest.mark.parametrize("part", relations.PARTS)
def test_relations_are_solved_from_the_laws_alone(part):
    assert relations.PARTS[part](1)[0] < 1e-10


def test_a_shuffled_table_is_completed():
    assert tables.complete("divisors of 720", 3) == (0, True)


def test_the_distance_is_trained():
    rate, error = distance.run(0, 1.0, steps=50)
    assert (0 <= rate < 0.2, error < 1) == (True, True)


def test_the_networks_with_an_algebra_inside_train():
    for contender in (*layers.TRACKERS.values(), *layers.TREE_READERS.values()):
        network = layers.train(contender, 3, 2, (0.01, 0.1), 0)
        assert 0 <= layers.accuracy(network, contender.draw(2, 4, 1)) <= 100
    data = layers.trees(layers.as_words, 1, 3, 0)
    assert data.positions[0].tolist() == [[0, 0], [1, 0], [2, 0], [1, 1], [1, 2], [2, 1], [2, 2]]
    assert data.labels[0, 1:].tolist() == data.inputs[0, [0, 0, 1, 1, 2, 2]].tolist()


def test_the_charges_keep_their_momentum():
    rows, moves = charges.simulate(9, 3, seed=0, start=0)
    errors = (moves - charges.straight_line(rows)).sum(1).norm(dim=1)
    assert errors.median() < 1e-5 < (moves - charges.straight_line(rows)).abs().median()


def test_turning_the_charges_changes_nothing_unless_a_force_is_clipped(monkeypatch):
    monkeypatch.setattr(charges, "ROTATIONS", 2)
    rows, moves = charges.simulate(9, 3, seed=0, start=0)
    assert (charges.averaged_simulation(rows) - moves).abs().median() < 1e-6


def test_a_boost_keeps_the_mass_of_the_leptons():
    events = torch.randn(3, 4, 4, dtype=torch.float64)
    moved, signs = leptons.boosted(events, torch.Generator()), torch.tensor([1, -1, -1, -1])
    torch.testing.assert_close(*((x.sum(1).square() * signs).sum(1) for x in (moved, events)))
    assert not torch.allclose(moved, events)
