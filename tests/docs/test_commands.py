"""The command lines in the docs and in the job files."""

import re

import pytest
import yaml

from tests.docs.pages import PAGES, blocks, commands, name_of, spans
from tests.docs.parsers import PROGRAMS, refusal
from tests.jobs import ROOT

# A sentence may name a command without its arguments.
INCOMPLETE = re.compile(
    "Missing (argument|command)|arguments are required|wrong number of arguments|^Usage(?!.*Error)", re.S
)


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    """Those that `run --volume` is given, since its parser looks for them."""
    for name in (".demo", "DIR"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path)


def problems(text):
    whole = [command for block in blocks(text, "sh") for command in commands(block)]
    named = [each for span in spans(text) if " " in span and span.split()[0] in PROGRAMS for each in commands(span)]
    found = [(command, said) for command in whole if (said := refusal(command))]
    found += [(command, said) for command in named if (said := refusal(command)) and not INCOMPLETE.search(said)]
    for command in whole + named:
        ours = (word.removeprefix("../") for word in command if re.match(r"(\.\./)?(trainer|examples|charts)/", word))
        found += [(command, f"no file {path}") for path in ours if not (ROOT / path).exists()]
    return [f"{' '.join(command)}: {said}" for command, said in found]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_command_is_one_that_its_program_accepts(page):
    assert problems(page.read_text()) == []


@pytest.mark.parametrize("file", sorted([*ROOT.glob("trainer/jobs/*"), *ROOT.glob("examples/*")]), ids=name_of)
def test_a_job_files_commands_are_accepted(file):
    spec = yaml.safe_load(file.read_text())["spec"]
    for part in (spec, spec.get("prepare", spec)):
        assert refusal(part["command"] + part.get("args", [])) == ""


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("paddlecrew sumbit job.yaml", "sumbit"),
        ("paddlecrew submit . --gpus 4 -- python train.py", "--gpus"),
        ("paddlecrew submit . --gpu four -- python train.py", "integer"),
        ("paddlecrew data put corpus speech --purge", "--purge"),
        ("paddlecrew status", "Missing argument"),
        ("paddlecrew run job.yaml [--volumes DIR]", "--volumes"),
        ("for n in 1 2; do paddlecrew lst; done", "lst"),
        ("cd x && LR=1 paddlecloud submit \\\n  -job speech ./package", "-job"),
        ("paddlecrew-train mnist --data x --epochs 3", "--epochs"),
        ("paddlecrew-train ssd --data x --size large", "large"),
        ("paddlecrew-predict textcnn new.tsv", "--model"),
        ("paddlecrew-speech vocab --manifest x --output y --form 2019", "2019"),
        ("paddlecrew-trian mnist", "no such program"),
        ("make install recording", "no target recording"),
        ("python -m paddlecrew_trainer.digit x", "no such module"),
        ("kubectl apply -f trainer/jobs/gone.yaml", "no file"),
    ],
)
def test_a_wrong_line_in_a_block_is_found(line, complaint):
    (problem,) = problems(f"```sh\n{line}\n```")
    assert complaint in problem.partition(": ")[2]


def test_a_sentence_may_leave_out_arguments_but_not_misname_anything():
    assert problems("`paddlecrew status`, `paddlecrew data` and `paddlecrew-train mnist`") == []
    assert len(problems("`paddlecrew status --follow`, `paddlecrew data sync` and `make tests`")) == 3
