"""What the API server itself does with a TrainingJob."""

import json

import pytest
import yaml

from paddlecrew.api.spec import BARE_SECTION, SWITCHING_SECTIONS
from tests.jobs import job
from tests.specs import BAD, BAD_NAMES, GOOD


def dry_run(here, resource):
    result = here.run("create", "--dry-run=server", "-f", "-", input=json.dumps(resource).encode())
    return result.stderr.decode() if result.returncode else None


def test_bad_specs_are_refused_by_field(here):
    answers = {case: (dry_run(here, job(**spec)), field) for case, (spec, field) in BAD.items()}
    assert {case: answer for case, (answer, field) in answers.items() if field not in (answer or "")} == {}
    assert all("metadata.name" in dry_run(here, job(name)) for name in BAD_NAMES)
    assert "512Mi|10Gi" in answers["memory in GB"][0]


def test_good_specs_are_accepted(here):
    assert {case: dry_run(here, job(**spec)) for case, spec in GOOD.items()} == dict.fromkeys(GOOD)


def send(here, verb, section, *options):
    text = f"{yaml.safe_dump(job(suspend=True))}  {section}\n"
    return here.run(*verb.split(), *options, "-o", "json", "-f", "-", input=text.encode())


@pytest.mark.parametrize("verb", ["create", "apply", "apply --server-side"])
def test_a_section_with_nothing_under_it_is_refused_however_it_is_sent(here, verb):
    for section in SWITCHING_SECTIONS:
        said = send(here, verb, f"{section}:", "--dry-run=server").stderr.decode()
        assert f"spec.{section}: " in said and BARE_SECTION in said


@pytest.mark.parametrize("verb", ["apply", "apply --server-side"])
@pytest.mark.parametrize("before", ["pserver: {}", "pserver: {replicas: 2}"])
def test_nor_does_it_take_the_pservers_from_a_stored_job_as_a_patch_may(here, verb, before):
    send(here, verb, before).check_returncode()
    answer = send(here, verb, "pserver:")
    assert BARE_SECTION in answer.stderr.decode() or json.loads(answer.stdout)["spec"]["pserver"]["replicas"] == 1
    here.patch(pserver=None)
    assert "pserver" not in here.get("tj", "job")["spec"]


def test_the_job_json_of_an_output_folder_is_refused(here):
    assert "put the real value back" in dry_run(here, job(env=[{"name": "LR", "value": "(not stored)"}]))


def test_fixed_fields_change_only_while_suspended(here):
    changes = {
        "spec.command": {"command": ["false"]},
        "spec.passes": {"passes": None},
        "spec.image": {"image": "other"},
        "spec.trainer.cpu": {"trainer": {"cpu": 0.25}},
        "spec.trainer.memory": {"trainer": {"memory": "1Gi"}},
        "spec.trainer.template": {"trainer": {"template": {"spec": {"nodeSelector": {"disk": "other"}}}}},
        "spec.pserver": {"pserver": {"cpu": 2}},
    }
    recovery = {"maxRestarts": 9, "rules": [{"exitCodes": [42], "action": "Fail"}]}
    live = [{"trainer": {"replicas": 2}}, {"recovery": recovery}, {"activeDeadlineSeconds": 99}]

    def refusal(change):
        patch = json.dumps({"spec": change})
        return here.run("patch", "tj", "job", "--dry-run=server", "--type=merge", "-p", patch).stderr.decode()

    trainer = {"cpu": 0.5, "template": {"spec": {"nodeSelector": {"disk": "none"}}}}
    here.apply(job(passes=2, trainer=trainer, pserver={"cpu": 1, "template": trainer["template"]}))
    for field, change in changes.items():
        assert f"{field}: " in refusal(change) and "suspended" in refusal(change)
    assert [refusal(change) for change in live] == ["", "", ""]
    here.patch(suspend=True)
    assert {refusal(change) for change in changes.values()} == {""}


def test_explain_describes_the_fields(here):
    assert "Devices for each pod" in here.kubectl("explain", "tj.spec.trainer")
    assert "<no description>" not in here.kubectl("explain", "tj.spec")


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"template": {"spec": {"nodeSelectr": {"a": "b"}}}}, "nodeSelectr"),
        ({"template": {"spec": {"tolerations": "all"}}}, "tolerations"),
        ({"template": {"spec": {"containers": [{"name": "paddle"}]}}}, "spec.template.spec.containers"),
        (
            {"prepare": {"command": ["sleep", "600"]}, "trainer": {"template": {"spec": {"dnsPolicy": "x"}}}},
            "dnsPolicy",
        ),
        ({"finish": {"command": ["true"], "template": {"spec": {"dnsPolicy": "x"}}}}, "dnsPolicy"),
        ({"command": ["fleetrun", "train.py"], "pserver": {}}, "spec.command"),
    ],
)
def test_what_no_schema_can_catch_fails_the_job_at_once(here, spec, words):
    here.apply(job(**spec))
    status = here.reaches("Failed")
    assert (status["reason"], here.pods()) == ("InvalidSpec", {})
    assert words in status["message"]
