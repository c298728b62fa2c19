import io
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from paddlecrew.client.errors import ConflictError, InvalidError
from paddlecrew.client.inspection.session import Session
from tests.agent.harness import is_alive, program, shell
from tests.client.inspection.conftest import pod_of
from tests.jobs import AWKWARD_TEXT

RESTS = program("wait_for('end')")


@pytest.fixture
def pod(start, tmp_path):
    (tmp_path / "data/code").mkdir(parents=True)
    return start(RESTS, env={"SECRET": AWKWARD_TEXT}, processes=2, working_dir="code").run()


def variables(client, **where):
    shown = client.exec("job", ["env", "-0"], **where).stdout.decode()
    return dict(entry.split("=", 1) for entry in shown.split("\0")[:-1])


def test_a_command_has_the_ranks_folder_and_variables_and_its_own_words_streams_and_exit_code(pod, client_of):
    script = 'pwd; printf "%s" "$RANK_ID $SECRET $1" >&2; exit 3'
    done = client_of(2).exec("job", [*shell(script), "sh", AWKWARD_TEXT], rank=1)
    assert (done.returncode, done.stdout.decode()) == (3, f"{pod.folder}/data/code\n")
    assert done.stderr.decode() == f"1 {AWKWARD_TEXT} {AWKWARD_TEXT}"

    client, data = client_of(), os.urandom(5_000_000)
    assert client.exec("job", ["cat"], input=data).stdout == data
    assert client.exec("job", ["head", "-c1"], input=data).stdout == data[:1]
    assert client.exec("job", input=b"echo $RANK_SIZE; kill -9 $$").returncode == 137
    missing = client.exec("job", ["no such"])
    assert (missing.returncode, missing.stderr) == (127, b"cannot run no such: No such file or directory\n")
    with pytest.raises(InvalidError, match="list of words"):
        client.exec("job", "ls -l")


@pytest.mark.parametrize(("name", "stream"), [("stdin", None), ("stdout", io.StringIO())])
def test_a_command_is_not_attached_to_a_closed_stream_or_a_notebooks(client_of, monkeypatch, name, stream):
    monkeypatch.setattr(sys, name, stream)
    with pytest.raises(InvalidError, match="is closed or is no file"):
        client_of().exec("job", ["cat"], attach=True)


@pytest.mark.parametrize("framework", ["paddle", "pytorch", "mindspore"])
def test_a_command_is_not_told_where_the_ranks_meet(start, client_of, framework):
    pod = start(RESTS, framework=framework, processes=2).run()
    given = variables(client_of(2), rank=1)
    assert given["RANK_ID"] == "1"
    ports = [str(port) for port in pod.report["ports"]]
    assert not {name for name, value in given.items() if any(value.endswith(port) for port in ports)}


def test_a_python_there_is_not_taken_for_the_rank_and_leaves_the_agent_no_child(pod, client_of):
    source = """
        import paddlecrew_state, subprocess
        report(step=999)
        print(subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
        (out / "up").write_text("1")
        wait_for("go")
        raise ValueError
    """
    client = client_of(2)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(client.exec, "job", program(source))
        try:
            pod.wrote("up")
            assert [rank for each in client.stacks("job").groups for rank in each.ranks].count("trainer-0") == 1
        finally:
            (pod.output / "go").touch()
    assert running.result().returncode == 1 and not is_alive(int(running.result().stdout))
    assert not any(name.startswith(("PADDLECREW_STATE", "PADDLECREW_IMPORTS")) for name in variables(client))
    (pod.output / "end").touch()
    rank = pod.ended()
    assert (rank["state"], rank["progress"], rank["warnings"]) == ("succeeded", None, [])
    with pytest.raises(ConflictError, match="trainer-0 has no process"):
        client.exec("job", ["true"])


@pytest.mark.parametrize("size", [None, [80, 24]])
def test_a_command_ends_when_its_client_goes_although_it_reads_no_input(pod, sessions, size):
    session = Session(None, pod_of("trainer", 0), "command", 120)
    command = shell("echo $$ > $OUTPUT_DIR/pid; exec sleep 600")
    session.send(name="trainer-0", local=0, command=command, size=size, term=None)
    session.send(stdin=b"unread\n" * 100_000)
    pid = int(pod.wrote("pid"))
    session.close()
    sessions[0].process.wait()
    assert not is_alive(pid)


def test_variables_that_a_title_has_overwritten_come_from_the_ranks_log(start, client_of):
    source = """
        import ctypes
        start, end = map(int, open("/proc/self/stat").read().rpartition(")")[2].split()[47:49])
        ctypes.memset(start, 0, end - start)
        (out / f"wiped-{rank}").write_text("1")
        time.sleep(600)
    """
    pod = start(program(source), processes=2).run()
    pod.wrote("wiped-1")
    given = variables(client_of(2), rank=1)
    assert (given["PADDLE_TRAINER_ID"], given["PADDLECREW_PROGRESS"]) == ("1", os.devnull)
    assert not {"PADDLECREW_FACTS", "PADDLECREW_AGENT_SCRATCH", "PADDLE_MASTER"} & given.keys()
