import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlecrew import Client, TrainingJob
from paddlecrew.api.jobfile.reader import JobFileError, read_job
from paddlecrew.client.errors import InvalidError
from paddlecrew.client.jobs.overrides import changed, parse_change
from paddlecrew.client.jobs.resource import parse_job
from paddlecrew.client.jobs.validation import Draft, checking_changes
from paddlecrew.coordinator.phases.finished import _result
from tests.jobs import job


def test_a_newer_operators_job_is_read_with_its_new_values():
    newer = job(framework="jax", novelty=1, trainer={"replicas": 2, "tpu": 4}) | {"novelty": 1}
    failure = {"attempt": 0, "role": "evaluator", "reason": "X", "message": "", "time": "2027-01-01T00:00:00Z"}
    newer["metadata"]["novelty"] = 1
    newer["status"] = {"phase": "Hibernating", "failures": [failure], "progress": {"pass": 3, "novelty": 1}}
    read = parse_job(newer)
    assert (read.spec.framework, read.spec.trainer.replicas, read.spec.recovery.max_restarts) == ("jax", 2, 3)
    assert (read.status.phase, read.status.progress.pass_, read.status.failures[0].time.year) == (
        "Hibernating",
        3,
        2027,
    )
    with checking_changes(newer, changed(newer, {"passes": 2})):
        pass
    with pytest.raises(InvalidError, match="passes"), checking_changes(newer, changed(newer, {"passes": 0})):
        pass


def test_the_clusters_refusal_of_a_change_is_put_in_the_rules_own_words():
    after = job(trainer={"replicas": 1, "minReplicas": 2})
    with pytest.raises(InvalidError, match=r"^spec\.trainer\.minReplicas: "), checking_changes(job(), after):
        raise InvalidError("in the cluster's words")


@pytest.mark.parametrize(
    ("setting", "field", "value"),
    [
        ("trainer.memory=64Gi", "trainer", {"memory": "64Gi"}),
        ("spec.trainer.cpu=0.5", "trainer", {"cpu": 0.5}),
        ("args[1]=1e-3", "args", ["--lr", "1e-3"]),
        ("args[2]=no", "args", ["--lr", "1", "no"]),
        ("args=[a, b]", "args", ["a", "b"]),
        ("args=null", "args", None),
        ("pserver.cpu=null", "pserver", None),
        ("image=1.10", "image", "1.10"),
        ("env.A=x=010", "env", [{"name": "A", "value": "x=010"}, {"name": "B"}]),
        ("env.A=null", "env", [{"name": "B"}]),
        (r"template.spec.nodeSelector.a\.io/b=c", "template", {"spec": {"nodeSelector": {"a.io/b": "c"}}}),
        ("template.metadata.labels.a.io/b=1", "template", {"metadata": {"labels": {"a.io/b": "1"}}}),
    ],
)
def test_a_setting_changes_one_field_and_text_stays_text(setting, field, value):
    before = job(args=["--lr", "1"], env=[{"name": "A", "valueFrom": {}}, {"name": "B"}])
    expected = {name: each for name, each in (before["spec"] | {field: value}).items() if each is not None}
    assert changed(before, dict([parse_change(setting)]))["spec"] == expected


@given(
    st.lists(
        st.sampled_from(
            ["args", "env", "trainer", "metadata", ".", ".", "[0]", "[9]", "[", "\\", "=", "{", "null", "1"]
        )
    )
)
def test_any_setting_is_applied_or_refused_in_words(parts):
    before = job(args=["a"])
    try:
        json.dumps(changed(before, dict([parse_change("".join(parts))])))
    except InvalidError as error:
        assert str(error)
    assert before == job(args=["a"])


def test_a_mistake_in_the_file_has_its_line_and_one_in_a_flag_has_none(tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text(
        "apiVersion: paddlecrew.io/v1\nkind: TrainingJob\nmetadata: {generateName: a-}\nspec:\n  command: a"
    )
    with pytest.raises(InvalidError) as raised:
        Client().draft(path, changes={"passes": 0})
    assert [line.split(": ")[0] for line in str(raised.value).splitlines()] == [f"{path}:5", "spec.passes"]
    assert len(Client().draft(path, changes={"command": ["a"]})["metadata"]["name"]) == len("a-12345")


def test_a_job_goes_to_its_own_namespace_or_the_clients_but_never_to_another_than_was_asked_for():
    model = TrainingJob(metadata={"name": "a" * 63}, spec={"command": ["a"]})
    assert "namespace" not in Client().draft(model)["metadata"]
    assert Client("team").draft(model, generate_name=True)["metadata"]["namespace"] == "team"
    model.metadata.namespace = "default"
    with pytest.raises(InvalidError, match="is default, but the namespace team"):
        Client("team").draft(model)


def test_a_saved_job_loses_its_owners_and_finalizers_and_a_new_one_keeps_its_authors():
    own = {"name": "job", "labels": {"team": "a"}}
    ties = {"ownerReferences": [{"kind": "Workflow", "name": "w", "uid": "1"}], "finalizers": ["a.io/b"]}
    stored = {"uid": "2", "resourceVersion": "3", "deletionTimestamp": "2027-01-01T00:00:00Z", "managedFields": [{}]}
    assert Client().draft(job() | {"metadata": own | ties | stored})["metadata"] == own
    assert Client().draft(job() | {"metadata": own | ties})["metadata"] == own | ties


def test_the_job_json_of_an_output_folder_is_refused_until_its_values_are_put_back(tmp_path):
    variables = [{"name": "LR", "value": "0.1"}]
    template = {"spec": {"containers": [{"name": "main", "env": variables}]}}
    ended = job(env=variables, pip=["a", "git+https://me:word@example.com/b"], trainer={"template": template})
    (path := tmp_path / "job.json").write_text(_result(TrainingJob.model_validate(ended)))
    fields = ["spec.env[0].value", "spec.pip[1]", "spec.trainer.template.spec.containers[0].env[0].value"]
    for read in (Draft, read_job):
        with pytest.raises((InvalidError, JobFileError), match="put the real value back") as raised:
            read(path)
        assert re.findall(r"job\.json:\d+: (\S+):", str(raised.value)) == fields
    assert Draft(path, dict.fromkeys(fields, "real")).document["spec"]["env"] == [{"name": "LR", "value": "real"}]


def test_a_stored_job_equals_a_plain_one_with_the_same_fields():
    stored, plain = parse_job(job()), TrainingJob.model_validate(job())
    assert stored == plain and plain == stored
    assert stored == parse_job(job() | {"ofNewerOperator": 1})
    assert stored != parse_job(job(passes=2)) and stored != job()


def test_a_section_that_is_spelt_out_as_null_is_not_sent():
    assert Client().draft(job(pserver=None, volume=None))["spec"] == job()["spec"]
