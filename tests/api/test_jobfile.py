import json
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew.api.jobfile import JobFileError, read_job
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
        ("\tpasses: 1\n", ":6: found character '\\t'"),
        ("---\n" + HEAD, "must hold one TrainingJob, but holds 2"),
        ("  args: &a [*a]\n", "is nested more than 64 deep"),
        ("  args: " + "[" * 5000 + "]" * 5000, "is nested more than 64 deep"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "more than 200000"),
        ("#" * 2**22, "larger than the 3 MiB"),
    ],
    ids=lambda text: text[:25],
)
def test_a_mistake_gets_its_line_and_a_way_out(read, rest, message):
    with pytest.raises(JobFileError, match=re.escape(message)):
        read(HEAD + rest)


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


def test_json_is_read_exactly(read):
    assert read(json.dumps(job(args=[AWKWARD_TEXT]), indent="\t")).spec.args == [AWKWARD_TEXT]


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["name", "cpu", "spec", "valueFrom", "command", 1, None]), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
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
