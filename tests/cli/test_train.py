import json
import os
import signal

import pytest

import algebra_dsl as ad
from algebra_dsl.cli.files.runs import claimed_folder
from algebra_dsl.training import checkpoint, loop
from tests.processes import run_script
from tests.training.helpers import (
    CORNERS,
    WORDS,
    WRITHES,
    command,
    parse_csv,
    same_weights,
    source,
    write_csv,
)

TRAIN = ["train", "model.alg", "--data", "data.csv", "--out"]
LINE = "train epochs=2, batch=16, polish=false"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.alg").write_text(source(rest=LINE))
    write_csv(tmp_path / "data.csv", ["word", "writhe"], zip(WORDS, WRITHES, strict=True))
    return tmp_path


def write_polishable(project, line):
    rest = f"regularize braid with weight=0.2, every=2\n{line}"
    (project / "model.alg").write_text(source(algebra="matrices(dim=4)", rest=rest))
    write_csv(project / "data.csv", ["word", "corner"], zip(WORDS, CORNERS, strict=True))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def interrupted(capsys, monkeypatch, calls, *words):
    """Run a command, and press Ctrl-C during the step that is number `calls` over all attempts."""
    steps, one_cycle = [], loop.one_cycle

    def counting(*arguments):
        steps.append(arguments)
        if len(steps) == calls:
            os.kill(os.getpid(), signal.SIGINT)
        return one_cycle(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "one_cycle", counting)
        status, _, err = command(capsys, *words)
    assert status == 130
    assert "--resume" in err


def test_train_saves_what_fit_would_give(capsys, project):
    status, out, _ = command(capsys, *TRAIN, "run", "--json", "--seed", 3, "--epochs", 3)
    model = ad.load("model.alg").compile(seed=3)
    metrics = ad.fit(model, WORDS, WRITHES, epochs=3).metrics
    assert status == 0
    assert json.loads(out).items() >= metrics.items()
    assert same_weights(ad.load_model("run"), model)
    assert checkpoint.FILE_NAME not in contents(project / "run")


def test_train_polishes_unless_told_not_to(capsys, project):
    write_polishable(project, "train epochs=60, batch=32, rate=0.05")
    assert "exact" in command(capsys, *TRAIN, "run")[1]
    command(capsys, *TRAIN, "plain", "--no-polish")
    statuses = [ad.load_model(name).ledger["braid"].status for name in ("run", "plain")]
    assert statuses == ["exact", "regularized"]


def test_validation_words_that_equal_a_training_word_are_counted(capsys, project):
    rows = [["s1 s2 s1 s2^-1", 2], ["s1^5", 5], ["s1^2 s2^2", 4]]
    write_csv(project / "held.csv", ["word", "Writhe"], rows)
    _, out, err = command(capsys, *TRAIN, "run", "--validation", "held.csv", "--json")
    assert "1 of 3 validation words equal a training word" in err
    assert "give `--validation` a file" in err
    assert (json.loads(out)["validation_overlap"], json.loads(out)["train_examples"]) == (1, 85)


def test_an_existing_model_outlives_all_but_a_successful_forced_run(capsys, project):
    command(capsys, *TRAIN, "run")
    before = contents(project / "run")
    for flags, message in [
        ([], "--force"),
        (["--resume", "--seed", 1], "other data or settings"),
        (["--force", "--rate", 1e4], "NaN"),
        (["--force", "--target", "nothing"], "no column"),
    ]:
        status, out, err = command(capsys, *TRAIN, "run", *flags)
        assert (status, out, contents(project / "run")) == (2, "", before)
        assert message in err
    assert command(capsys, *TRAIN, "run", "--resume")[0] == 0
    assert contents(project / "run") == before
    assert command(capsys, *TRAIN, "run", "--force", "--seed", 1)[0] == 0
    assert ad.load_model("run").origin.seed == 1


def test_a_failed_first_run_leaves_nothing_in_the_way(capsys, project):
    assert command(capsys, *TRAIN, "run", "--rate", 1e4)[0] == 2
    assert not (project / "run").exists()
    assert "not a folder" in command(capsys, *TRAIN, "data.csv", "--force")[2]


@pytest.mark.parametrize("calls", [3, 14])
def test_resume_after_ctrl_c_reaches_the_same_model(capsys, monkeypatch, project, calls):
    flags = ["--restarts", 2, "--goal", 0]
    command(capsys, *TRAIN, "whole", *flags)
    interrupted(capsys, monkeypatch, calls, *TRAIN, "run", *flags)
    assert "unfinished run" in command(capsys, *TRAIN, "run", *flags)[2]
    assert "resuming" in command(capsys, *TRAIN, "run", *flags, "--resume")[2]
    assert contents(project / "run") == contents(project / "whole")


def test_resume_with_other_data_or_settings_is_refused(capsys, monkeypatch, project):
    interrupted(capsys, monkeypatch, 3, *TRAIN, "run")
    before = contents(project / "run")
    assert "other `epochs`" in command(capsys, *TRAIN, "run", "--resume", "--epochs", 9)[2]
    write_csv(project / "data.csv", ["word", "writhe"], [[word, 0] for word in WORDS])
    assert "other data" in command(capsys, *TRAIN, "run", "--resume")[2]
    assert contents(project / "run") == before


def test_resume_after_a_kill_reaches_the_same_model(capsys, project):
    script = f"""
import os, signal
from algebra_dsl.cli import main
from algebra_dsl.training import checkpoint, loop
one_cycle = loop.one_cycle
loop.one_cycle = lambda step, steps: (
    os.kill(os.getpid(), signal.SIGKILL) if step == 7 else one_cycle(step, steps)
)
checkpoint.Checkpoint.due = True
main({[*TRAIN, "run"]})
"""
    assert run_script(script)[0] == -signal.SIGKILL
    command(capsys, *TRAIN, "whole")
    (project / "run" / ".model.json.0123abcd.partial").touch()
    assert "7/10" in command(capsys, *TRAIN, "run", "--resume")[2]
    assert contents(project / "run") == contents(project / "whole")


@pytest.mark.parametrize("flags", [[], ["--force"], ["--resume"]])
def test_a_second_run_into_the_same_folder_is_refused(capsys, project, flags):
    with claimed_folder(project / "run", force=False, resume=False):
        status, _, err = command(capsys, *TRAIN, "run", *flags)
        assert (status, "another `train` is writing to run" in err) == (2, True)
        assert command(capsys, *TRAIN, "run", *flags)[0] == 2  # The refusal left the lock alone.
    assert command(capsys, *TRAIN, "run", *flags)[0] == 0


def test_progress_in_a_log_is_plain_lines(capsys):
    err = command(capsys, *TRAIN, "run")[2]
    steps = [line.split(" [")[0] for line in err.split("\n") if line.startswith("training")]
    assert steps == ["training: step 0/10", "training: step 10/10"]


def test_each_rank_takes_its_own_gpu(capsys, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "97")
    assert "device `cuda:97`" in command(capsys, *TRAIN, "run", "--device", "cuda")[2]


def test_a_full_disk_leaves_the_old_model_whole(capsys, monkeypatch, project):
    def full(_descriptor):
        raise OSError(28, "No space left on device")

    command(capsys, *TRAIN, "run")
    before = contents(project / "run")
    monkeypatch.setattr(os, "fsync", full)
    status, _, err = command(capsys, *TRAIN, "run", "--force", "--seed", 1)
    assert (status, contents(project / "run")) == (2, before)
    assert "No space left" in err


@pytest.mark.parametrize(
    ("theory", "flags"),
    [
        ("Sym(3)", ["--label", "element"]),
        ("Sym(3)", ["--label", "prefixes", "--identity"]),
        ("Braid(3)", ["--label", "order"]),
        ("Braid(3)", ["--label", "prefixes"]),
    ],
)
def test_files_that_sample_writes_train_as_they_are(capsys, project, theory, flags):
    text = source("linear(out=20)", "classification", rest=LINE).replace("Braid(3)", theory)
    (project / "model.alg").write_text(text)
    files = ["--out", "data.csv", "--validation", "held.csv", "--held-out", 0.3]
    assert (
        command(capsys, "sample", theory, "--count", 60, "--length", "0..2", *flags, *files)[0] == 0
    )
    status, out, err = command(capsys, *TRAIN, "run", "--validation", "held.csv", "--json")
    assert status == 0, err
    metrics, classes = json.loads(out), ad.load_model("run").record.classes
    assert (metrics["validation_overlap"], metrics["per_prefix"]) == (0, "prefixes" in flags)
    assert len(set(map(str, classes))) == len(classes)


def test_words_in_vectors_are_trained_and_predicted(capsys, project):
    sums = "vectors(dim=4, product=x + y, identity=0, inverse=-x)"
    (project / "model.alg").write_text(source(algebra=sums, rest="train epochs=60, rate=0.1"))
    assert command(capsys, *TRAIN, "run")[0] == 0
    _, *rows = parse_csv(command(capsys, "predict", "run", "--data", "data.csv")[1])
    assert [round(float(answer)) for _, answer in rows] == WRITHES


def test_other_algebras_are_pointed_to_fit(capsys, project):
    (project / "model.alg").write_text("model M of Lattice { algebra networks(dim=2) }")
    status, _, err = command(capsys, *TRAIN, "run")
    assert status == 2
    assert "ad.fit" in err


def test_two_ranks_reach_the_weights_of_one_process(capsys, project):
    # 77 training words in batches of 19 leave one word, so that one rank has none in that step.
    write_polishable(project, "train epochs=20, batch=19, rate=0.05, restarts=1, goal=0")
    flags = ["--dtype", "float64", "--json"]
    script = f"from algebra_dsl.cli import main; assert main({[*TRAIN, 'two', *flags]}) == 0"
    status, printed = run_script(script, ranks=2)
    assert status == 0
    command(capsys, *TRAIN, "one", *flags)
    one, two = ad.load_model("one"), ad.load_model("two")
    assert json.loads(printed)["attempts"] == 2  # Also fails if both ranks print.
    assert two.ledger["braid"].status == "exact"
    assert same_weights(one.algebra.block, two.algebra.block, 1e-9)
    assert (one(WORDS) - two(WORDS)).abs().max() < 1e-5


def test_new_never_overwrites(capsys, project):
    (project / "model.alg").unlink()
    before = contents(project)
    status, _, err = command(capsys, "new")
    assert (status, contents(project)) == (2, before)
    assert "data.csv exists" in err
