"""mypy holds the docs' Python against the SDK's types. One run serves all, on the cache that `make lint` leaves."""

import re
import subprocess
import sys

import pytest

from tests.docs.pages import PAGES, blocks, name_of
from tests.jobs import ROOT

pytestmark = pytest.mark.slow

# What an example may use without saying where it comes from.
GIVEN = """\
# mypy: no-strict-optional, allow-untyped-calls, allow-untyped-defs
import json, os, paddle, pathlib, typing
images: typing.Any
loader = model = optimizer = steps = train_on = train_one_step = images
tmp_path: pathlib.Path
"""
MISTAKES = {
    "method": ("Client().sumbit('job.yaml')", 'no attribute "sumbit"'),
    "keyword": ("Client().logs('job', tails=3)", 'keyword argument "tails"'),
    "argument": ("Client().data().put()", 'Missing positional argument "source"'),
    "field": ("Client().wait('job').status.progress.loss", 'no attribute "loss"'),
    "name": ("client.list()", '"client" is not defined'),
}


def module_of(page):
    """Pages in different folders may share a name."""
    return re.sub(r"\W", "_", name_of(page))


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    texts = {module_of(page): page.read_text() for page in PAGES}
    texts |= {name: f"```python\nfrom paddlecrew import Client\n{line}\n```" for name, (line, _) in MISTAKES.items()}
    for name, text in texts.items():
        (folder / f"docs_{name}.py").write_text(GIVEN + "\n".join(blocks(text, "python")))
    command = [sys.executable, "-m", "mypy", "--no-pretty", *folder.iterdir()]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    return {name: re.findall(rf"docs_{name}\.py:\d+: error: (.*)", done.stdout) for name in texts}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_example_fits_the_real_signatures(errors, page):
    assert errors[module_of(page)] == []


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_found(errors, name):
    (error,) = errors[name]
    assert MISTAKES[name][1] in error
