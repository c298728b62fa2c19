import json
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.speech.manifest.entries import BadEntry, Source
from paddlecrew_trainer.speech.manifest.reader import count_entries, read_manifest
from tests.speech.recordings import write_manifest, write_noise

FORMS = {
    "2017": {"audio_filepath": "a/1.wav", "duration": 1.5, "text": "one two"},
    "2021": {"utt": "u", "feat": "a/1.wav", "feat_shape": [1.5], "text": "one two"},
    "later": {"utt": "u", "input": [{"feat": "a/1.wav", "shape": [1.5, 80]}], "output": [{"text": "one two"}]},
    "wenet": {"key": "u", "wav": "a/1.wav", "txt": "one two"},
}


def read(path):
    entries = read_manifest(path)
    return [each if isinstance(each, BadEntry) else (each.source, each.text, *each[3:5]) for each in entries]


def write_kaldi(folder, **files):
    for name, text in files.items():
        (folder / name.replace("_", ".")).write_text(text)
    return folder


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_utterance(tmp_path, form):
    manifest = write_manifest(tmp_path / "m", [FORMS[form]])
    assert read(manifest) == [(Source(f"{tmp_path}/a/1.wav"), "one two", None, None)]


@pytest.mark.parametrize(
    ("fields", "stretch"),
    [
        ({"offset": 2, "duration": 1.5}, (2, 1.5)),
        ({"offset": 0, "duration": "1.5"}, (0, 1.5)),
        ({"Offset": 2}, (2, None)),
        ({"start": 2, "end": 3.5}, (2, 1.5)),
    ],
)
def test_an_entry_may_be_a_stretch_of_a_file(tmp_path, fields, stretch):
    manifest = write_manifest(tmp_path / "m", [{"wav": "/x.wav", "txt": "a"} | fields])
    assert read(manifest) == [(Source("/x.wav"), "a", *stretch)]


def test_a_text_has_one_spelling(tmp_path):
    manifest = write_manifest(tmp_path / "m", [{"wav": "a", "txt": " it’s\tthe\u00a0 cafe\u0301\n"}])
    assert read(manifest)[0][1] == "it's the caf\u00e9"


@pytest.mark.parametrize("fields", [{}, {"txt": None}, {"txt": "a\0"}, {"txt": "a", "text": "b"}])
def test_a_missing_or_odd_text_matters_only_where_text_is_needed(tmp_path, fields):
    manifest = write_manifest(tmp_path / "m", [{"wav": "a.wav"} | fields])
    assert "a.wav: " in read(manifest)[0].problem
    assert not isinstance(next(read_manifest(manifest, need_text=False)), BadEntry)


def test_a_tar_and_its_member_may_both_have_a_hash_sign(tmp_path):
    [(source, *_)] = read(write_manifest(tmp_path / "m", ["tar:take#2/a.tar#b#1.wav"]))
    assert source == Source(f"{tmp_path}/take#2/a.tar", "b#1.wav")


def test_a_kaldi_folder_is_joined_by_its_ids(tmp_path):
    write_kaldi(tmp_path, wav_scp="u1 my file.wav\nu2\tflac -c -d -s /b.flac |\n", text="u2\nu1  one  two\n")
    expected = [(Source(f"{tmp_path}/my file.wav"), "one two", None, None), (Source("/b.flac"), "", None, None)]
    assert read(tmp_path) == read(tmp_path / "wav.scp") == expected


def test_kaldis_segments_cut_its_recordings(tmp_path):
    write_kaldi(tmp_path, wav_scp="r /a.wav\n", text="u1 a\nu2 b\n", segments="u1 r 0.5 2\nu2 r 2 -1\n")
    assert read(tmp_path) == [(Source("/a.wav"), "a", 0.5, 1.5), (Source("/a.wav"), "b", 2, None)]
    assert count_entries(tmp_path) == 2


def test_whatever_does_not_match_up_in_a_kaldi_folder_is_reported(tmp_path):
    write_kaldi(tmp_path, wav_scp="a a.wav\na b.wav\nc c.wav\nd touch ran |\n", text="a x\nd x\ne x\n")
    problems = {entry.place.removeprefix(f"{tmp_path}/"): entry.problem for entry in read(tmp_path)[1:]}
    assert list(problems) == ["wav.scp:2", "wav.scp:3", "wav.scp:4", "text:3"]
    assert "twice" in problems["wav.scp:2"] and "commands are not run" in problems["wav.scp:4"]


def test_one_run_names_the_line_and_file_of_every_bad_entry(speech, tmp_path):
    whole = write_noise(tmp_path / "good.wav").read_bytes()
    (tmp_path / "cut.wav").write_bytes(whole[:1000])
    (tmp_path / "page.wav").write_text("<html>Not found</html>")
    with tarfile.open("twice.tar", "w") as archive:
        archive.add("good.wav", "1.wav")
        archive.add("cut.wav", "1.wav")
    with tarfile.open("zipped.tar", "w:gz") as archive:
        archive.add("good.wav")
    lines = {
        '{"wav": "gone.wav", "txt": "a"}': "gone.wav: No such file",
        '{"wav": "cut.wav", "txt": "a"}': "cut.wav: the file is cut short",
        '{"wav": "page.wav", "txt": "a"}': "page.wav: cannot be read as WAV or FLAC",
        '{"wav": ".", "txt": "a"}': ".: not a file",
        '{"wav": "good.wav", "txt": "a", "offset": 0.1, "duration": 5}': "good.wav: the entry reaches to 5.1 s",
        '{"wav": "good.wav", "txt": "a", "offset": "1,5"}': "good.wav: offset must be a number",
        '{"wav": "tar:twice.tar#1.wav", "txt": "a"}': "tar:twice.tar#1.wav: the tar has several members",
        '{"wav": "tar:twice.tar#2.wav", "txt": "a"}': "tar:twice.tar#2.wav: the tar has no such member",
        '{"wav": "tar:zipped.tar#good.wav", "txt": "a"}': "tar:zipped.tar#good.wav: not a whole, uncompressed tar",
        '{"wav": "good.wav", "wav": "cut.wav", "txt": "a"}': "the field wav appears twice",
        '{"path": "good.wav", "txt": "a"}': "expected one of audio_filepath, feat, wav",
        '{"wav": "\\ud800.wav", "txt": "a"}': "the audio must be one path",
        "good.wav,a": "not JSON",
        "[" * 100_000: "the JSON is nested too deep",
    }
    (tmp_path / "m").write_text("\n".join(['{"wav": "good.wav", "txt": "a"}', "", *lines]))
    for command in (["cmvn", "--output", "o"], ["pack", "--out-tar", "o.tar", "--out-manifest", "o"]):
        said = speech(*command, "--manifest", "m", fails=True)
        assert all(f"m:{number}: {problem}" in said for number, problem in enumerate(lines.values(), 3)), said
        assert f"{len(lines)} entries are bad" in said
        assert not [*tmp_path.glob("o*"), *tmp_path.glob(".draft*")]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"\n", "lists no utterances"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b'{"txt": "caf\xe9"}', r'"txt": "caf\xe9"'),
        pytest.param(bytes(2**20), "line 1 of m is longer than 1,000,000 characters", id="long line"),
    ],
)
def test_a_manifest_with_nothing_to_read_is_refused(speech, tmp_path, content, problem):
    (tmp_path / "m").write_bytes(content)
    assert problem in speech("cmvn", "--manifest", "m", "--output", "o", fails=True)


TEXTS = st.text(st.sampled_from('a é语\u2028\x85\n\r\\"'))


@settings(max_examples=50)
@given(st.lists(TEXTS, min_size=1, max_size=4), st.sampled_from(["\n", "\r\n", "\r", "\n \n"]), st.booleans())
def test_how_the_file_is_saved_changes_nothing(tmp_path_factory, texts, line_end, marked):
    manifest = tmp_path_factory.getbasetemp() / "saved.jsonl"
    records = [{"wav": "a.wav", "txt": text} for text in texts]
    expected = read(write_manifest(manifest, records))
    lines = line_end.join(json.dumps(record, ensure_ascii=False) for record in records)
    manifest.write_bytes(lines.encode("utf-8-sig" if marked else "utf-8"))
    assert read(manifest) == expected and len(expected) == len(texts)


KEYS = st.sampled_from(["wav", "feat", "txt", "input", "output", "offset", "duration", "start", "end", "tar_offset"])
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text() | st.just("tar:a#b"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=150)
@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=3).map(json.dumps).map(str.encode) | st.binary(), max_size=3))
def test_each_line_becomes_an_utterance_or_a_complaint(tmp_path_factory, lines):
    manifest = tmp_path_factory.getbasetemp() / "any.jsonl"
    manifest.write_bytes(b"\n".join(lines))
    try:
        assert len(read(manifest)) == count_entries(manifest)
    except TrainerError as error:
        assert "not UTF-8" in str(error)
