import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.training import ragged
from tests.training.helpers import WORDS, build, fit, read_file, same_weights, write_csv, writhe

UNEVEN = [*WORDS, [1, -2, 0, 2] * 10, [2, -1] * 40, [1, 0, 0]]


@pytest.mark.parametrize("per_prefix", [False, True])
def test_training_in_parts_equals_training_on_padded_words(monkeypatch, per_prefix):
    targets = [[int(k < 0) for k in word] if per_prefix else writhe(word) for word in UNEVEN]

    def trained():
        readout = ("linear(out=2)", "classification") if per_prefix else ()
        # A written weight keeps the targets' own unit, which is otherwise taken from a sample.
        lines = {
            "algebra": "matrices(dim=2, orthogonal=true)",
            "rest": "regularize all with weight=1",
        }
        model = build(*readout, **lines).double()
        metrics = fit(model, UNEVEN, targets, batch=32).metrics
        return model, metrics, ad.predict(model, UNEVEN)

    whole = trained()
    monkeypatch.setattr(ragged, "_FEW_CELLS", 0)
    monkeypatch.setattr(ragged, "_MOST_CELLS_FOR_A_LETTER", 2)
    monkeypatch.setattr(ragged, "_SHORT", 2)
    parts = trained()
    assert same_weights(whole[0], parts[0], 1e-9)
    assert parts[1] == pytest.approx(whole[1])
    assert parts[2] == whole[2] if per_prefix else torch.allclose(parts[2], whole[2])


@pytest.mark.parametrize("long_word", ["s1^9000", "s1 " * 9000, [1] * 9000])
def test_one_long_word_pads_no_other(tmp_path, long_word):
    short = [2] if isinstance(long_word, list) else "s2"
    path = write_csv(tmp_path / "x.csv", ["word", "y"], [[short, 0]] * 2000 + [[long_word, 1]])
    examples = read_file(build(), path).examples
    parts = [(list(words.shape), y.sum()) for _, words, y in ragged.even_parts(*examples)]
    assert parts == [([2000, 1], 0), ([1, 9000], 1)]
    assert ragged.shorter_part(*examples)[0].shape == (2000, 1)
