from paddlecrew.api.generate.crd import crd_text
from paddlecrew.api.generate.reference import reference_text
from paddlecrew.api.job import TrainingJob
from paddlecrew.api.schema import job_schema
from tests.jobs import ROOT, job


def test_the_crd_and_the_reference_are_not_stale():
    assert (ROOT / "crds/trainingjobs.yaml").read_text() == crd_text(), "run `make crds`"
    assert (ROOT / "docs/reference/api.md").read_text() == reference_text(), "run `make crds`"


def undescribed(schema, path):
    for name, field in schema.get("items", schema).get("properties", {}).items():
        yield from [] if field.get("description") else [f"{path}.{name}"]
        yield from undescribed(field, f"{path}.{name}")


def test_every_field_is_described():
    assert list(undescribed(job_schema(), "")) == [".apiVersion", ".kind", ".metadata"]


def test_the_revision_follows_the_fixed_fields_alone():
    def revision(**spec):
        return TrainingJob.model_validate(job(**spec)).spec.revision

    live = {"suspend": True, "trainer": {"replicas": 3}, "recovery": {"maxRestarts": 1}, "ttlSecondsAfterFinished": 1}
    # If an upgrade changed it, every running job would be restarted.
    assert revision() == revision(**live) == "919277c4"
    assert len({revision(), revision(trainer={"cpu": 1}), revision(volume={}), revision(pserver={})}) == 4


def test_a_job_that_was_stored_with_amounts_beyond_reason_still_opens():
    spec = TrainingJob.model_validate(job(pip=["a"], trainer={"cpu": "9" * 400, "memory": "1e999"})).spec
    assert (spec.roles()["prepare"].cpu, spec.roles()["prepare"].memory) == (2, "8Gi")
