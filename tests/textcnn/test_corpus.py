import subprocess
import sys

import numpy as np
import pytest

from paddlecrew_trainer.cli.options import parse_settings
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes import RECIPES
from paddlecrew_trainer.recipes.textcnn.corpus import open_corpus
from paddlecrew_trainer.recipes.textcnn.dictionaries import Dictionaries


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data/parts").mkdir(parents=True)
    (tmp_path / "data/parts/part-0").write_text("ten nine\t\t\tnews\ta b\n" * 9)
    (tmp_path / "data/parts/_SUCCESS").write_text("done")
    (tmp_path / "data/part-1").write_text("\t\tten\t\tb\n")
    (tmp_path / "data/test.tsv").write_text("nine ten\tnew\t\tsport\ta y z\n\t\tten\t\t\n")
    return tmp_path / "data"


def corpus(data, *options):
    settings = parse_settings(["textcnn", "--data", str(data), *options], {"DATA_DIR": str(data.parent)}, RECIPES)
    return open_corpus(settings, settings.own)


def test_dictionaries_come_from_the_training_rows_alone_and_rare_words_are_unknown(data):
    dictionaries, training, held_out = corpus(data)
    assert (dictionaries.words, dictionaries.topics) == (["<UNK>", "ten"], ["<UNK>", "news"])
    assert (dictionaries.labels, len(training)) == (["b", "a"], 10)
    both = np.arange(2)
    assert [field.tolist() for field in held_out.inputs(both)] == [[[1, 2], [0, 0]], [[1], [0]], [[0], [2]], [1, 0]]
    assert held_out.label_counts(both, 2).tolist() == [[0, 1, 2], [0, 0, 0]]


def test_a_given_dictionary_is_used_and_a_changed_one_too(data, tmp_path):
    for words in (["nine", "new"], ["new", "nine"]):
        (tmp_path / "words").write_text("\n".join([*words, "<UNK>"]))
        assert corpus(data, "--words", str(tmp_path / "words"))[0].words == ["<UNK>", *words]


def test_with_no_test_files_some_rows_are_held_out_and_never_a_copy_of_a_training_row(tmp_path):
    (tmp_path / "rows").write_text("".join(f"w{number}\t\t\t\tlabel\n" for number in range(400)) * 2)
    _, training, held_out = corpus(tmp_path / "rows", "--min-count", "1")
    assert (len(training) + len(held_out), 20 <= len(held_out) <= 60) == (800, True)
    assert set(held_out.inputs(np.arange(len(held_out)))[0].flat) == {1}


def test_text_that_was_not_tokenised_is_refused(data):
    with pytest.raises(TrainerError, match="put spaces between the words, or lower --min-count"):
        corpus(data, "--min-count", "11")


def test_preparing_imports_no_paddle(data, tmp_path):
    script = "import sys; from paddlecrew_trainer.main import main; sys.exit(main() or 'paddle' in sys.modules)"
    options = ["textcnn", "--data", data, "--cache", tmp_path / "cache", "--only_create_dataset=1"]
    subprocess.run([sys.executable, "-c", script, *options], check=True)
    assert [file.read_text() for file in tmp_path.glob("cache/**/labels.txt")] == ["b\na\n"]


@pytest.mark.parametrize(
    ("name", "is_held_out"),
    [
        *((name, True) for name in ("titles_test.tsv", "en/dev.tsv", "TestData.tsv", "testing/part-0", "2024.eval")),
        *((name, False) for name in ("train/game-dev.tsv", "train_val.tsv", "latest.tsv", "values.tsv", "devices")),
    ],
)
def test_a_file_whose_name_says_that_it_is_held_out_is_not_trained_on(data, name, is_held_out):
    (data / name).parent.mkdir(exist_ok=True)
    (data / name).write_text("ten\t\t\t\ta\n")
    assert [*map(len, corpus(data)[1:])] == ([10, 3] if is_held_out else [11, 2])


def test_the_test_rows_are_not_trained_on_when_others_are_held_out(data):
    (data / "dev.tsv").write_text("ten\t\t\t\ta\n")
    assert [*map(len, corpus(data, "--held-out", str(data / "dev.tsv"))[1:])] == [10, 1]


@pytest.mark.parametrize("kind", ["words", "labels"])
def test_a_dictionary_that_fits_no_row_is_refused(data, tmp_path, kind):
    (tmp_path / "given").write_text("TEN\nA\n")
    with pytest.raises(TrainerError, match=f"any of the dictionary's {kind}, such as 'A'"):
        corpus(data, f"--{kind}", str(tmp_path / "given"))


def test_a_warm_start_takes_the_dictionaries_of_its_model_and_not_those_of_an_earlier_output(data, tmp_path):
    for model, word in (("start", "nine"), ("output/model", "ten")):
        (tmp_path / model).mkdir(parents=True)
        (tmp_path / model / "weights.pdparams").touch()
        Dictionaries({"words": [word], "topics": [], "labels": ["a"]}).save(tmp_path / model)
    places = "--start-from", str(tmp_path / "start"), "--output", str(tmp_path / "output")
    assert corpus(data, *places)[0].words == ["<UNK>", "nine"]
