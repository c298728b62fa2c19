from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.speech.error_rates import count_errors, error_rates
from paddlecrew_trainer.speech.manifest.entries import Utterance
from paddlecrew_trainer.speech.vocabulary import FORMS, Vocabulary, read_vocabulary, write_vocabulary
from tests.speech.recordings import write_manifest


def with_texts(path, *texts):
    return write_manifest(path, [{"wav": "unread.wav", "txt": text} for text in texts])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "<blank>\n<unk>\n<space>\na\nb\né\n<sos/eos>\n"),
        (["--form", "2017"], "b\n \na\né\n"),
        (["--form", "2017", "--count_threshold", 2], "b\n \n"),
    ],
)
def test_either_form_is_written(speech, tmp_path, options, expected):
    manifests = [with_texts(tmp_path / "m", "a bb"), with_texts(tmp_path / "n", "b e\u0301")]
    speech("vocab", "--manifest_paths", *manifests, "--vocab_path", "v", *options)
    assert (tmp_path / "v").read_text() == expected


@settings(max_examples=100)
@given(st.text(st.characters(categories=["L", "N", "P", "S", "Z"]), min_size=1), st.sampled_from(FORMS))
def test_any_text_comes_back_through_its_vocabulary(tmp_path_factory, text, form):
    folder, text = tmp_path_factory.getbasetemp(), Utterance("", None, f"a{text}").text
    write_vocabulary([with_texts(folder / "texts", text)], folder / "vocab", form)
    vocabulary = read_vocabulary(folder / "vocab")
    assert vocabulary.decode(step for token in vocabulary.encode(text) for step in (token, token, 0)) == text


@pytest.mark.parametrize(
    "content", ["a\n \nb", "a  \n   \nb  \n \n", "\ufeffa\r\n \r\nb\r\n\r\n", "<blank>\na \n\n<space>\t\nb\n"]
)
def test_how_the_file_is_saved_changes_nothing(tmp_path, content):
    (tmp_path / "v").write_bytes(content.encode())
    assert read_vocabulary(tmp_path / "v").tokens == ["<blank>", "a", " ", "b"]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"a\nb\na\n", "v:3: 'a' is also on line 1"),
        (b"<blank> 0\na 1\n", "v:1: '<blank> 0' is not one character"),
        (b"<blank>\n<unk>\n", "has no characters"),
        ("a\nb\n".encode("utf-16"), "not UTF-8"),
        ("a\nb\n".encode("utf-16-le"), "is not one character"),
        pytest.param(b"a" * 1001, "longer than 1,000 characters", id="long line"),
        pytest.param(b"a" + b"\n" * 200_001, "more than 200,000 lines", id="many lines"),
    ],
)
def test_what_is_no_vocabulary_is_refused(tmp_path, content, problem):
    (tmp_path / "v").write_bytes(content)
    with pytest.raises(TrainerError, match=problem):
        read_vocabulary(tmp_path / "v")


def test_only_rare_characters_may_be_unknown():
    rare, common = Counter({"a": 999, "é": 1}), Counter({"a": 9, "A": 1})
    with_unknown = Vocabulary(["<blank>", "<unk>", "a"])
    with_unknown.check_fit(rare, "v")
    assert with_unknown.encode("aé") == [2, 1]
    for vocabulary, counts in ((with_unknown, common), (Vocabulary(["<blank>", "a"]), rare)):
        with pytest.raises(TrainerError, match="v lacks 1 of the transcripts' characters"):
            vocabulary.check_fit(counts, "v")


def test_error_rates_are_edits_over_the_whole_set():
    counts = [count_errors("the cat sat", "the hat sat"), count_errors("on", "o n"), count_errors("", "a")]
    assert error_rates(counts) == {"cer": 3 / 13, "wer": 4 / 4}


def test_later_paddlespeechs_end_token_is_understood(tmp_path):
    (tmp_path / "v").write_text("<blank>\n<unk>\na\n<eos>\n")
    assert read_vocabulary(tmp_path / "v").tokens == ["<blank>", "<unk>", "a", "<sos/eos>"]
