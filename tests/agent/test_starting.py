import json
import os
import resource
import socket
import urllib.error
import urllib.request

import pytest

from paddlecrew.agent.environment.variables import PodEnvironment
from paddlecrew.agent.frameworks.rank_info import RankInfo
from paddlecrew.protocol.messages import Orders, Peer
from paddlecrew.protocol.settings import Identity, Settings
from tests.agent.harness import program, shell, until
from tests.jobs import AWKWARD_TEXT

DUMP = program("print(json.dumps({**os.environ, 'argv': sys.argv[1:], 'path': sys.path, 'cwd': os.getcwd()}))")


def variables(pod, local=0, name=None):
    assert pod.ended(local)["state"] == "succeeded"
    return json.loads(pod.log(name or f"trainer-{local}"))


def test_text_reaches_the_rank_byte_for_byte_in_an_ascii_locale(start):
    pod = start([*DUMP, AWKWARD_TEXT, "$(TEXT)"], env={"TEXT": AWKWARD_TEXT, "LC_ALL": "C", "PYTHONUTF8": "1"}).run()
    assert variables(pod)["argv"] == [AWKWARD_TEXT, AWKWARD_TEXT]


@pytest.mark.parametrize(
    ("devices", "processes", "expected"),
    [(2, 2, ["0", "1"]), (4, 1, ["0,1,2,3"]), (4, 2, ["0,1", "2,3"]), (1, 2, ["0", "0"]), (0, 1, [None])],
)
def test_devices_are_shared_out_equally(start, devices, processes, expected):
    pod = start(DUMP, devices=devices, processes=processes).run()
    seen = [variables(pod, local) for local in range(processes)]
    assert [each.get("FLAGS_selected_gpus") for each in seen] == expected
    assert seen[0].get("PADDLE_DISTRI_BACKEND") == (None if devices else "gloo")


def test_nccl_keeps_to_the_pods_interface_and_tells_its_errors_unless_the_user_says_otherwise(start):
    seen = variables(start(DUMP, devices=1, env={"NCCL_DEBUG": "INFO"}).run())
    assert (seen["NCCL_SOCKET_IFNAME"], seen["NCCL_DEBUG"]) == ("=lo", "INFO")


def test_paddle_is_told_that_ascend_devices_are_a_plug_in(start):
    seen = variables(start(DUMP, devices=2, processes=2, device_resource="huawei.com/Ascend910").run(), 1)
    names = ("FLAGS_selected_npus", "PADDLE_DISTRI_BACKEND", "PADDLE_XCCL_BACKEND")
    assert [seen[name] for name in names] == ["1", "xccl", "npu"]


@pytest.mark.parametrize("settings", [{"processes": 2}, {"role": "pserver"}])
def test_paddle_ranks_that_would_meet_over_ipv6_are_refused(start, settings):
    diagnosis = start(["true"], address="::1", **settings).run().ended()["diagnosis"]
    assert (diagnosis["reason"], diagnosis["retry"]) == ("NoIPv4", False)


@pytest.mark.parametrize("name", ["HOME", "TMPDIR"])
def test_a_home_or_temporary_folder_that_cannot_be_written_is_replaced(start, name):
    pod = start(shell(f"touch ${name}/file"), env={name: "/proc/sys"}).run()
    assert pod.ended()["state"] == "succeeded"


def test_a_rank_dumps_no_core_and_may_open_many_files_whatever_the_runtime_set(start):
    kinds = (resource.RLIMIT_CORE, resource.RLIMIT_NOFILE)
    core, files = before = [resource.getrlimit(kind) for kind in kinds]
    try:
        resource.setrlimit(resource.RLIMIT_CORE, (core[1], core[1]))
        resource.setrlimit(resource.RLIMIT_NOFILE, (1000, files[1]))
        pod = start(shell("ulimit -c; ulimit -n"))
    finally:
        list(map(resource.setrlimit, kinds, before))
    pod.run().ended()
    assert list(map(int, pod.log().split())) == [0, min(files[1], 65536)]


@pytest.mark.parametrize(("cores", "threads"), [(64, "3"), (4, "2"), (1, "1")])
def test_threads_follow_the_cpu_request_and_the_cores_unless_the_user_sets_them(tmp_path, monkeypatch, cores, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    settings, pod = Settings("trainer", [], processes=2), Peer(0, "127.0.0.1", [1, 2, 3])
    identity = Identity("", "", str(tmp_path), pod.address, "0", millicores="6500", memory="0")
    pod_env = PodEnvironment(settings, identity, {"DATA_DIR": "", "OUTPUT_DIR": "", "MKL_NUM_THREADS": "9"})
    seen = pod_env.launch(RankInfo(settings, Orders("run", 0, [pod]), pod, 0)).environment
    assert (seen["OMP_NUM_THREADS"], seen["MKL_NUM_THREADS"]) == (threads, "9")


def test_ranks_are_numbered_without_gaps_when_pods_are_missing(start):
    pod = start(DUMP, processes=2)
    pod.order("run", trainers=[Peer(-2, "127.0.0.9", [7, 8, 9]), pod.ready(), Peer(5, "127.0.0.5", [1, 2, 3])])
    until(lambda: pod.report["ranks"])
    seen = variables(pod, 1, "trainer-3")
    assert (seen["RANK_ID"], seen["RANK_SIZE"], seen["PADDLE_MASTER"]) == ("3", "6", "127.0.0.9:9")


def test_env_log_holds_only_what_we_set(start):
    pod = start(DUMP, env={"TOKEN": "hunter2", "PYTHONPATH": "/hunter2"}, passes=3).run()
    seen, logged = variables(pod), (pod.output / "logs/trainer-0/env.log").read_text()
    assert "PASSES=3\n" in logged and "hunter2" not in logged
    assert not any(name.startswith("PADDLECREW_AGENT") for name in seen)


def test_staged_code_is_the_working_directory_and_keeps_its_own_sitecustomize(start, tmp_path):
    code = tmp_path / "data/code"
    code.mkdir(parents=True)
    (code / "sitecustomize.py").write_text("import os; os.environ['CUSTOM'] = 'ran'")
    seen = variables(start(DUMP, working_dir="code").run())
    assert (seen["cwd"], seen["CUSTOM"]) == (str(code), "ran")
    assert str(code) in seen["path"] and not any(str(tmp_path / "scratch") in entry for entry in seen["path"])


@pytest.mark.parametrize(
    ("settings", "words"), [({"require": ["a/b"]}, "lacks a/b"), ({"working_dir": "c"}, "folder c")]
)
def test_what_the_volume_lacks_is_named_before_any_rank_starts(start, settings, words):
    pod = start(["true"], **settings)
    pod.ready()
    assert words in pod.report["problem"]["message"]
    assert not pod.report["problem"]["retry"]


def test_an_output_folder_that_cannot_be_written_is_a_problem(start):
    pod = start(["true"], env={"OUTPUT_DIR": "/proc/sys/out"})
    pod.ready()
    assert pod.report["problem"]["reason"] == "VolumeNotWritable"


@pytest.mark.parametrize(
    ("command", "reason"),
    [(["no-such"], "CommandNotFound"), (["/etc/passwd"], "CommandNotRunnable"), (["echo", "\0"], "CommandNotRunnable")],
)
def test_a_command_that_cannot_start_is_final(start, command, reason):
    diagnosis = start(command).run().ended()["diagnosis"]
    assert (diagnosis["reason"], diagnosis["retry"]) == (reason, False)


@pytest.mark.parametrize(
    ("command", "text", "mode", "hint"),
    [
        ("./run.sh", "#!/bin/sh\r\n", 0o755, "Windows"),
        ("run.sh", "#!/bin/sh\n", 0o755, "write ./run.sh"),
        ("./run.sh", "#!/bin/sh\n", 0o644, "chmod +x"),
        ("./run.sh", "echo\n", 0o755, "#! line"),
        ("sh run.sh", "", 0o644, "each word"),
    ],
)
def test_a_script_that_cannot_start_gets_its_remedy(start, tmp_path, command, text, mode, hint):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/run.sh").write_text(text)
    (tmp_path / "data/run.sh").chmod(mode)
    assert hint in start([command], working_dir=".").run().ended()["diagnosis"]["message"]


def stage_paddle(folder, core="", init=""):
    package = folder / "data/paddle"
    (package / "base").mkdir(parents=True)
    for name, source in {"__init__.py": init, "distributed.py": "", "base/core.py": core}.items():
        (package / name).write_text(source)


def test_the_gloo_of_pserver_mode_uses_the_pods_interface(start, tmp_path):
    stage_paddle(tmp_path, "class Gloo:\n    def set_iface(self, name): print(name)")
    source = "import paddle.base.core as core, paddle.distributed; [core.Gloo().set_iface(n) for n in ('', 'ib0')]"
    pod = start(program(source), working_dir=".").run()
    pod.ended()
    assert pod.log() == b"lo\nib0\n"


@pytest.mark.parametrize(("before", "ending"), [("enable", ""), ("enable", "raise KeyError"), ("disable", "")])
def test_the_garbage_collector_stays_as_the_program_set_it_through_paddles_import(start, tmp_path, before, ending):
    stage_paddle(tmp_path, init=f"import gc; print(gc.isenabled()); {ending}")
    source = f"""
        import contextlib, gc, importlib.util
        gc.{before}()
        importlib.util.find_spec("paddle")
        with contextlib.suppress(KeyError):
            import paddle
        print(gc.isenabled(), gc.get_freeze_count())
    """
    pod = start(program(source), working_dir=".").run()
    pod.ended()
    assert pod.log().decode().split() == [str(before == "enable"), str(before == "enable"), "0"]


def test_paddles_own_handler_of_sigterm_is_taken_away(start, tmp_path):
    stage_paddle(tmp_path, init="import ctypes; ctypes.CDLL(None).signal(15, 1)")
    rank = start(program("import paddle; os.kill(os.getpid(), 15)"), working_dir=".").run().ended()
    assert rank["exit_code"] == 143


def test_a_programs_handler_of_sigterm_outlasts_the_import_of_paddle(start, tmp_path):
    stage_paddle(tmp_path, init="import ctypes; ctypes.CDLL(None).signal(15, 0)")
    source = "signal.signal(15, lambda *_: sys.exit(7)); import paddle; os.kill(os.getpid(), 15); time.sleep(600)"
    assert start(program(source), working_dir=".").run().ended()["exit_code"] == 7


def test_another_import_hook_that_asks_all_finders_and_wraps_the_loader_still_works(start, tmp_path):
    stage_paddle(tmp_path)
    source = """
        class Tracer:
            def find_spec(self, name, *rest):
                if name == "paddle":
                    spec = next(filter(None, (f.find_spec(name, *rest) for f in sys.meta_path if f is not self)))
                    usual = spec.loader.exec_module
                    spec.loader.exec_module = lambda module: (print("traced"), usual(module))
                    return spec
        sys.meta_path.insert(1, Tracer())
        import paddle
    """
    pod = start(program(source), working_dir=".").run()
    assert (pod.ended()["state"], pod.log()) == ("succeeded", b"traced\n")


def test_a_rank_meets_paddles_master_only_once_it_listens(start, tmp_path):
    stage_paddle(
        tmp_path,
        "import os, socket\n"
        "def create_or_get_global_tcp_store():\n"
        "    socket.create_connection(os.environ['PADDLE_MASTER'].split(':'))\n",
    )
    source = """
        import socket, paddle.base.core as core, paddle.distributed
        if rank:
            (out / "connecting").touch()
            core.create_or_get_global_tcp_store()
        else:
            wait_for("connecting")
            time.sleep(0.2)
            server = socket.create_server(("127.0.0.1", int(os.environ["PADDLE_MASTER"].split(":")[1])))
            time.sleep(600)
    """
    assert start(program(source), processes=2, working_dir=".").run().ended(1)["state"] == "succeeded"


def test_each_attempt_gets_new_ports_and_adds_to_the_log(start):
    pod = start(shell("echo attempt $PADDLECREW_ATTEMPT; exit 1")).run()
    first = pod.report["ports"]
    pod.ended()
    pod.run(1).ended()
    assert not set(first) & set(pod.report["ports"])
    assert pod.log() == b"attempt 0\n\n--- attempt 1 ---\nattempt 1\n"


def test_a_pserver_is_reported_once_it_listens_and_hosts_the_rendezvous(start):
    source = """
        import socket
        wait_for("go")
        server = socket.create_server((os.environ["POD_IP"], int(os.environ["PADDLE_PORT"])))
        time.sleep(600)
    """
    pod = start(program(source), role="pserver").run()
    assert not pod.rank("running")["listened"]
    (pod.output / "go").touch()
    until(lambda: pod.report["ranks"][0]["listened"])

    url = f"http://127.0.0.1:{pod.report['ports'][-1]}/scope/key"
    with pytest.raises(urllib.error.HTTPError, match="404"):
        urllib.request.urlopen(url)
    for method, body in (("PUT", b"\x00value"), ("DELETE", None)):
        urllib.request.urlopen(urllib.request.Request(url, body, method=method))
    assert urllib.request.urlopen(url).read() == b"\x00value"


def test_a_pserver_that_exits_without_listening_has_failed(start):
    assert start(["true"], role="pserver").run().ended()["diagnosis"]["reason"] == "PserverNeverListened"


def test_the_agent_ignores_proxies_rereads_its_token_and_outlasts_errors(start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        pod = start(["sleep", "600"], env={"http_proxy": f"http://127.0.0.1:{closed.getsockname()[1]}"}).run()
    pod.status = 503
    (pod.folder / "token").write_text("second\n")
    until(lambda: pod.token == "Bearer second")
    pod.status = None
    pod.order("stop")
    assert pod.ended()["state"] == "stopped"


def test_no_rank_gets_a_port_that_its_pod_has_opened_to_all(start):
    pod = start(["true"], processes=8, declared_ports=list(range(20_000, 29_500)))
    assert min(pod.ready().ports) >= 29_500
