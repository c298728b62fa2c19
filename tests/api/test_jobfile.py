import json
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew.api.jobfile.reader import JobFileError, read_job
from tests.jobs import AWKWARD_TEXT, ROOT, job
from tests.specs import BAD, BAD_NAMES, GOOD

HEAD = "apiVersion: paddlecrew.io/v1\nkind: TrainingJob\nmetadata: {name: job}\nspec:\n  command: [x]\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("jobs") / "job.yaml"

    def read(content):
        text = yaml.safe_dump(content) if isinstance(content, dict) else content
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_job(path)

    return read


@pytest.mark.parametrize("case", BAD)
def test_a_bad_spec_is_refused_with_file_line_and_field(read, case):
    spec, field = BAD[case]
    with pytest.raises(JobFileError, match=rf"job\.yaml:\d+: {re.escape(field)}: \w"):
        read(job(**spec))


@pytest.mark.parametrize("name", BAD_NAMES)
def test_a_bad_name_is_refused(read, name):
    with pytest.raises(JobFileError, match=r"metadata\.name: must be"):
        read(job(name))


@pytest.mark.parametrize("case", GOOD)
def test_a_good_spec_is_accepted(read, case):
    assert read(job(**GOOD[case])).spec.command == ["true"]


@pytest.mark.parametrize("path", sorted((ROOT / "trainer/jobs").iterdir()), ids=lambda path: path.name)
def test_each_template_is_a_job_of_its_own_name(path):
    assert read_job(path).metadata.name == path.stem


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("  trainer:\n    gpu: 1\n    replica: 2\n", ":8: spec.trainer.replica: unknown field; did you mean replicas?"),
        ("  Volume: {}\n", ":6: spec.Volume: unknown field; did you mean volume?"),
        ("  gpu: 4\n", ":6: spec.gpu: unknown field; did you mean spec.trainer.gpu?"),
        ("  args:\n  - --lr\n  - 1e-3\n", ":8: spec.args[1]: must be text; put it in quotes"),
        ("  args: [-n, y]\n", ":6: spec.args[1]: must be text; put it in quotes"),
        ("  passes: 1\n  passes: 2\n", ":7: passes is given twice"),
        ("  image: {{ image }}\n", ":6: text with braces needs quotes"),
        ("\tpasses: 1\n", r"while scanning for the next token, in '\tpasses: 1'"),
        ("  args: [a, null]\n", ":6: spec.args[1]: must be text; put it in quotes"),
        ("  passes: '3'\n", ":6: spec.passes: must be a whole number, without quotes"),
        ("  env: {LR: '1'}\n", ":6: spec.env: must be a list, such as [{name: LR"),
        ("  pserver:\n  passes: 1\n", ":6: spec.pserver: is empty; indent its fields, write {}"),
        ("  volume:\n", ":6: spec.volume: is empty"),
        ("  passes:1\n  image: a\n", ":6: a key needs a colon and a plain space after it, in '  passes:1'"),
        ("  trainer:\n    gpu：1\n    cpu: 1\n", ":7: runs on into line 8;"),
        ("  image: a: b\n", ":6: mapping values are not allowed"),
        ("  prepare:\n", ":6: spec.prepare: is empty"),
        ("  suspend: !!bool maybe\n", ":6: cannot be read as bool"),
        ("  trainer: &t {cpu: 1}\n  pserver:\n    cpu: 2\n    <<: *t\n", ":9: kubectl would let << replace the cpu"),
        (f"  image: &a {'x' * 9999}\n  args: [{'*a,' * 999}]\n", "larger than 3 MiB once its aliases are expanded"),
        ("---\n" * 200_000, "more than 200000 values"),
        ("---\n" + HEAD, "must hold one TrainingJob, but holds 2"),
        ("  args: &a [*a]\n", "is nested more than 64 deep"),
        ("  args: " + "[" * 100 + "]" * 100, "is nested more than 64 deep"),
        ("  args:\n  " + "- " * 100_000, "is nested more than 64 deep"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "more than 200000"),
        ("#" * 2**22, "larger than the 3 MiB"),
    ],
    ids=lambda text: text[:25],
)
def test_a_mistake_gets_its_line_and_a_way_out(read, rest, message):
    with pytest.raises(JobFileError, match=re.escape(message)):
        read(HEAD + rest)


@pytest.mark.parametrize("space", ["\xa0", "\u202f", "\u3000"])
@pytest.mark.parametrize(
    "line",
    ["  passes:_1", "__passes: 1", "  args: [a,_b]", "  image: a_", "  image: a_# b", "_", "  pserver:_", "  _- a"],
)
def test_a_pasted_space_that_yaml_takes_for_a_letter_is_named_with_its_line(read, line, space):
    text = f"{HEAD}  pip: ['a_b']  # c_d\n  envFrom:\n{line}\n  env: [{{name: A, value: e_f}}]\n".replace("_", space)
    with pytest.raises(JobFileError, match=rf"job\.yaml:8: has an? [\w -]+ space \(U\+{ord(space):04X}\)"):
        read(text.replace("\n", "\r\n"))


def test_so_is_one_of_no_width_and_one_in_json_or_utf_16(read):
    for content in (HEAD.replace(" ", "\u200b ", 1), json.dumps(job()).replace(" ", "\xa0")):
        for encoding in ("utf-8-sig", "utf-16"):
            with pytest.raises(JobFileError, match=r"job\.yaml:1: has a (zero width|no-break) space"):
                read(content.encode(encoding))


@settings(max_examples=50)
@given(st.text("a \xa0\u3000\u200b:#-,", max_size=8))
def test_odd_spaces_within_text_are_kept(read, text):
    assert read(f"{HEAD}  args:\n  - '{text}'\n  - 10\xa0km #{text}\n").spec.args == [text, "10\xa0km"]


def test_all_mistakes_are_listed_at_once(read):
    with pytest.raises(JobFileError, match=r"(?s):6: spec\.passes.*:7: spec\.image"):
        read(HEAD + "  passes: 0\n  image: a b\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it_gives_the_same_job(read, encoding):
    rest = "  args: [2027-01-02, 12:30, =, é]\n  trainer: &t {cpu: 2.0}\n  pserver: {<<: *t}\nstatus: {phase: Failed}\n"
    text = f"# A title\n\n---\nkind: ConfigMap\n---\n{HEAD}{rest}---\n".replace("\n", "\r\n")
    found = read(text.encode(encoding))
    assert (found.spec.args, found.spec.pserver.cpu) == (["2027-01-02", "12:30", "=", "é"], 2)
    assert found.status.phase == "Pending"


@pytest.mark.parametrize("escaped", [True, False])
def test_json_is_read_exactly(read, escaped):
    args = [AWKWARD_TEXT, "a\x85b"]
    assert read(json.dumps(job(args=args), indent="\t", ensure_ascii=escaped).encode("utf-8-sig")).spec.args == args


def test_a_key_below_a_merge_wins_and_others_may_stand_above_it(read):
    pserver = read(HEAD + "  trainer: &t {cpu: 1, gpu: 1}\n  pserver: {replicas: 3, <<: *t, cpu: 2}\n").spec.pserver
    assert (pserver.replicas, pserver.cpu, pserver.gpu) == (3, 2, 1)


def test_a_list_saved_by_kubectl_gives_its_one_job(read):
    saved = job() | {"status": {"phase": "Failed"}}
    saved["metadata"] |= {"creationTimestamp": "2027-01-02T11:00:00Z", "resourceVersion": "41", "managedFields": []}
    listing = {"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": ""}}
    assert read(listing | {"items": [{"kind": "Pod"}, saved]}) == read(saved)
    for count in (0, 2):
        with pytest.raises(JobFileError, match=f"must hold one TrainingJob, but holds {count}"):
            read(listing | {"items": [saved] * count})


def test_another_kind_of_resource_is_one_mistake(read):
    with pytest.raises(JobFileError, match=r"\A\S+:2: kind: must be 'TrainingJob'\Z"):
        read({"apiVersion": "batch/v1", "kind": "Job", "spec": {"backoffLimit": 1}})


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["name", "cpu", "spec", "valueFrom", "command", 1, None]), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=200)
@given(
    st.binary(max_size=30).map(lambda noise: HEAD.encode() + noise)
    | st.dictionaries(st.sampled_from(["env", "trainer", "volume", "template", "prepare"]), values).map(
        lambda s: job(**s)
    )
    | values.map(lambda metadata: job() | {"metadata": metadata})
)
def test_any_file_is_read_or_refused_in_words(read, content):
    try:
        assert read(content).spec.command
    except JobFileError as error:
        assert "job.yaml" in str(error)


@pytest.mark.parametrize("number", ["1e999", "-1e30", "9" * 400])
def test_a_number_that_no_pod_can_hold_is_refused_by_its_field(read, number):
    with pytest.raises(JobFileError, match=r":6: spec.template.spec.tolerations\[0\].tolerationSeconds: is too large"):
        read(f"{HEAD}  template: {{spec: {{tolerations: [{{tolerationSeconds: {number}}}]}}}}\n")
