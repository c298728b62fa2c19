import os
import shutil
import subprocess
import sys
from pathlib import Path

from paddlecrew.cli.paddlecloud.main import run
from tests.staging.harness import fill

HOME = "/pfs/dc1/home/user@example.com"
SCRIPT = f"""
HOME_DIR={HOME}
paddlecloud ls $HOME_DIR/digits/mnist || paddlecloud file put ./tmp/mnist $HOME_DIR/digits/
paddlecloud submit -image localhost:5000/asr:gpu -jobname digits$1 \\
  -cpu 4 -gpu 4 -memory 10Gi -parallelism 1 -pscpu 1 -pservers 1 -psmemory 10Gi -passes 1 \\
  -entry "sh train.sh $HOME_DIR/digits/mnist $HOME_DIR/digits/model" ./package
"""
TRAIN = b"""
echo "$TRAINING_ROLE $PADDLE_INIT_TRAINER_ID/$TRAINERS in $PWD: $PADDLE_INIT_TRAINER_COUNT $PADDLE_INIT_USE_GPU"
[ "$PADDLE_INIT_PSERVERS:$PADDLE_INIT_PORT" = "$PADDLE_PSERVERS_IP_PORT_LIST" ] || exit 9
OMP_NUM_THREADS=1 paddlecrew-train mnist --device cpu --data "$1" --output "$2" --batch-size 250
"""


def test_an_old_script_trains_unchanged_and_a_second_run_uploads_no_data(client, data, cluster, digits, capsys):
    def script(stamp):
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        command = ["sh", "-ec", SCRIPT, "sh", stamp]
        return subprocess.run(
            command, env=os.environ | {"PATH": path}, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    cluster.set_image("localhost:5000/asr:gpu")
    shutil.copytree(digits, "tmp/mnist")
    fill(Path("package"), {"train.sh": TRAIN})
    assert "Uploaded 4 of 4 files" in script("1")
    status = client.wait("digits1").status
    assert (status.phase, status.ranks.total) == ("Succeeded", 1), status.message
    assert data.ls("dc1/home/user@example.com/digits/model/model")
    worker = client.pods("digits1")[-1]["metadata"]["name"]
    assert run(["logs", "-n", "0", "-w", worker, "digits1"]) == 0
    assert f"TRAINER 0/1 in {HOME}/jobs/digits1: 4 1\n" in capsys.readouterr().out

    before = data.ls("dc1/home/user@example.com/digits/mnist"), data.ls("code", recursive=True)
    assert "Uploaded" not in script("2")
    assert run(["kill", "-rm", "digits2"]) == 0
    assert (data.ls("dc1/home/user@example.com/digits/mnist"), data.ls("code", recursive=True)) == before
    assert run(["file", "put", "tmp/mnist", f"{HOME}/digits"]) == 0
    assert "Uploaded 0 of 4 files (0 bytes)" in capsys.readouterr().out


def test_an_entry_that_starts_no_server_runs_once_and_the_job_says_how_to_do_without(client, data, capsys):
    fill(Path("package"), {"name": b"it's", "old.py": b""})
    entry = 'echo "$(cat name) $$ $TRAINING_ROLE" | sed "s/ [0-9]* / /" >> /pfs/runs.txt'
    submit = ["submit", "-parallelism=2", "-entry", entry]
    assert run([*submit, "package"]) == 0
    status = client.wait("paddle-cluster-job").status
    assert (status.reason, status.attempt) == ("PserverNeverListened", 0) and "add -collective" in status.message
    assert set(data.read("runs.txt").splitlines()) == {b"it's PSERVER"}

    Path("package/old.py").unlink()
    data.mkdir("jobs/paddle-cluster-job/model")
    assert run([*submit, "-collective", "package"]) == 1
    assert run(["kill", "paddle-cluster-job"]) == run([*submit, "-collective", "package"]) == 0
    assert client.wait("paddle-cluster-job").status.phase == "Succeeded"
    assert [entry.path for entry in data.ls("jobs/paddle-cluster-job")] == ["model", "name"]
    capsys.readouterr()
    assert run(["get", "jobs"]) == run(["get", "workers", "paddle-cluster-job"]) == run(["get", "quota"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert (rows[1][:4], rows[2][0], len(rows)) == (["paddle-cluster-job", "0", "2", "0"], "NAME", 6)


def test_files_move_by_the_old_rules(client, data, capsys):
    fill(Path("set"), {"a": b"1"})
    for line in (
        "mkdir /pfs/x/y",
        "file put set /pfs/x",
        "file put set/ /pfs/x/y",
        "file put set/a /pfs/z",
        "cp /pfs/z/a /pfs/b",
    ):
        assert run(line.split()) == 0
    assert [entry.path for entry in data.ls(recursive=True) if entry.kind == "file"] == ["b", "x/set/a", "x/y/a", "z/a"]
    codes = {
        "file get /pfs/b c": 0,
        "file get /pfs/z/a c": 1,
        "rm /pfs/x": 1,
        "rm -r /pfs/x": 0,
        "ls /pfs/x": 1,
        "ls -r /pfs": 0,
    }
    assert {line: run(line.split()) for line in codes} == codes
    assert " f 1 /pfs/z/a\n" in capsys.readouterr().out and Path("c").read_bytes() == b"1"


def test_several_folders_keep_their_names_and_what_is_left_out_is_named(client, data, capsys):
    fill(Path(), {"train/labels": b"1", "test/labels": b"2"})
    Path("train/images").symlink_to("../nothing")
    assert run(["cp", "train", "test/", "/pfs/set"]) == 0
    assert (data.read("set/train/labels"), data.read("set/test/labels")) == (b"1", b"2")
    assert "left out images" in capsys.readouterr().err
