from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew import Client
from paddlecrew.cli.paddlecloud.main import SUBMIT_FLAGS, parse, run
from paddlecrew.cli.paddlecloud.pfs import home, on_volume
from paddlecrew.cli.paddlecloud.submit import _replace_package, job_of
from paddlecrew.client.errors import InvalidError
from tests.staging.harness import LocalVolume, contents, fill


def spec_of(line):
    flags, _ = parse(SUBMIT_FLAGS, ["-entry", "true", *line.split()])
    return Client().draft(job_of(flags, "/pfs/code"))["spec"]


@settings(max_examples=50)
@given(st.text(), st.sampled_from(["-", "--"]), st.booleans(), st.lists(st.text()))
def test_a_flag_takes_any_value_in_any_spelling_and_flags_end_at_the_first_argument(value, dashes, joined, rest):
    words = [f"{dashes}entry={value}"] if joined else [f"{dashes}entry", value]
    flags, arguments = parse(SUBMIT_FLAGS, ["-faulttolerant", *words, "package", *rest])
    assert (flags["entry"], flags["faulttolerant"], arguments) == (value, True, ["package", *rest])


@pytest.mark.parametrize(
    ("line", "count"),
    [
        ("", 0),
        ("-pservers 0", 1),
        ("-parallelism 3", 3),
        ("-parallelism 3 -pservers 2", 2),
        ("-parallelism 3 -collective", 0),
    ],
)
def test_there_is_a_pserver_for_each_trainer_but_none_for_a_lone_one(line, count):
    assert (spec_of(line).get("pserver") or {"replicas": 0})["replicas"] == count


def test_only_a_fault_tolerant_job_restarts_and_it_may_be_elastic():
    plain, elastic = spec_of("-gpu 4"), spec_of("-faulttolerant -min_instance 2 -max_instance 5")
    assert (plain["recovery"], plain["trainer"]["processes"]) == ({"maxRestarts": 0}, 1)
    assert (elastic.get("recovery"), elastic["trainer"]["minReplicas"], elastic["trainer"]["replicas"]) == (None, 2, 5)


@pytest.mark.parametrize("path", ["data", "/pfsx/a", "/pfs/../etc"])
def test_a_path_outside_pfs_is_refused(path):
    with pytest.raises(InvalidError, match="not under /pfs"):
        on_volume(path)


def test_home_comes_from_the_old_configuration_or_else_from_the_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert (home("a --data=/pfs/dc1/home/u@example.com/x"), home("a")) == ("/pfs/dc1/home/u@example.com", "/pfs")
    (tmp_path / ".paddle").mkdir()
    (tmp_path / ".paddle/config").write_text(
        "current-datacenter: b\ndatacenters: [{name: a}, {name: b, username: 007}]"
    )
    assert home("/pfs/dc1/home/u") == "/pfs/b/home/007"


def test_a_new_package_takes_the_old_ones_files_away_but_none_that_its_job_wrote(tmp_path):
    def submit(name, files):
        _replace_package(data, data.snapshot(fill(tmp_path / name, files), files), list(files), "jobs/a")

    with closing(LocalVolume(fill(tmp_path / "volume", {}))) as data:
        submit("first", {"train.py": b"1", "lib/old.py": b"1", "model/weights": b"random"})
        folder = fill(data.root / "jobs/a", {"model/weights": b"trained", "notes": b"new"})
        submit("second", {"train.py": b"2"})
    assert contents(folder) == {"train.py": b"2", "model/weights": b"trained", "notes": b"new"}


def test_a_file_that_a_job_has_changed_is_set_aside_before_a_new_package_replaces_it(tmp_path, capsys):
    files = {"train.py": b"1", "model/weights": b"random"}
    with closing(LocalVolume(fill(tmp_path / "volume", {}))) as data:
        snapshot = data.snapshot(fill(tmp_path / "package", files), files)
        _replace_package(data, snapshot, list(files), "jobs/a")
        fill(data.root / "jobs/a", {"model/weights": b"trained"})
        _replace_package(data, snapshot, list(files), "jobs/a")
    (aside,) = (data.root / "jobs/a.replaced").iterdir()
    assert (contents(data.root / "jobs/a"), contents(aside)) == (files, {"model/weights": b"trained"})
    assert f"/pfs/jobs/a.replaced/{aside.name}" in capsys.readouterr().err


def test_cp_refuses_two_sources_of_one_name(capsys):
    assert run(["cp", "train/labels", "test/labels", "/pfs/set"]) == 1
    assert "two sources are named labels" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("", 2),
        ("launch", 2),
        ("submit -gpus 1 .", 2),
        ("submit -gpu x .", 2),
        ("submit", 1),
        ("submit /x", 1),
        ("submit -h", 0),
    ],
)
def test_exit_codes_are_the_old_ones(line, code, capsys):
    assert run(line.split()) == code
    assert capsys.readouterr().err.startswith("error: ") == bool(code)
