"""The YAML in the docs is a job, a part of one, or the chart's values."""

from itertools import pairwise

import pytest

from paddlecrew.api.jobfile.reader import read_job, read_value
from paddlecrew.api.jobfile.validation import InvalidJobError, check_job
from tests.chart.helm import HelmError, manifests
from tests.docs.pages import PAGES, blocks, commands, name_of, spans
from tests.jobs import ROOT, job


def documents(text):
    return [read_value(block) for block in blocks(text, "yaml")]


def check_jobs(text):
    for document in documents(text):
        if "kind" in document:
            check_job(document)
        elif "spec" in document:
            check_job(job() | document | {"spec": job()["spec"] | document["spec"]})


def check_values(text):
    for document in documents(text):
        if not {"kind", "spec"} & set(document):
            manifests(document)
    for script in blocks(text, "sh") + [span for span in spans(text) if span.startswith("helm ")]:
        for command in commands(script):
            flags = [word for pair in pairwise(command) if pair[0].startswith("--set") for word in pair]
            if command[0] == "helm" and flags:
                manifests({}, *flags)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_job_is_valid(page):
    check_jobs(page.read_text())


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*")), ids=name_of)
def test_every_example_is_valid(file):
    assert read_job(file).metadata.name == file.stem


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_chart_takes_every_value(page):
    check_values(page.read_text())


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("{apiVersion: paddlecrew.io/v1, kind: TrainingJob, metadata: {name: a}, spec: {}}", "command: is required"),
        ("spec: {trainer: {gpus: 4}}", "gpus: unknown field"),
        ("spec: {framework: pytorch, pserver: {}}", "pserver"),
    ],
)
def test_a_wrong_job_is_found(block, complaint):
    with pytest.raises(InvalidJobError, match=complaint):
        check_jobs(f"```yaml\n{block}\n```")


@pytest.mark.slow
@pytest.mark.parametrize("block", ["yaml\njobs: {gone: 1}", "sh\nhelm install a charts/paddlecrew --set gone=1"])
def test_a_value_that_the_chart_lacks_is_found(block):
    with pytest.raises(HelmError, match="gone"):
        check_values(f"```{block}\n```")
