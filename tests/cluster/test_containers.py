import json
import socket

import pytest

from tests.cluster import wait_until
from tests.cluster.workloads import IDLE, condition, python, shell, state

pytestmark = pytest.mark.slow


def test_the_command_is_pid_1_and_its_exit_ends_the_container(space):
    assert space.run(shell("sleep 600 & echo $$$$")) == "1\n"
    assert space.cluster.pids(space.name) == []


def test_deletion_signals_only_pid_1_and_kills_after_the_grace_period(space):
    script = "(trap 'echo child' TERM; sleep 600 & wait) & trap 'echo term' TERM; echo up; while :; do wait; done"
    space.start(shell(script), terminationGracePeriodSeconds=600)
    space.request("PATCH", "pods/pod", {"metadata": {"finalizers": ["example.com/keep"]}})
    space.printed("up")
    space.request("DELETE", "pods/pod")
    space.printed("term")
    wait_until(lambda: len(space.cluster.pids(space.name, "pod")) == 3, "the shell, the subshell and its child")

    space.request("DELETE", "pods/pod?gracePeriodSeconds=1")
    assert state(space.finished(), "terminated")["exitCode"] == 137
    assert space.logs() == "up\nterm\n"
    assert space.cluster.pids(space.name, "pod") == []


def test_a_pod_that_obeys_sigterm_goes_with_its_logs(space):
    volume = space.cluster.create_claim(space.name)
    container = shell(
        "trap 'echo term >> /data/order; exit 0' TERM; echo up; sleep 600 & wait",
        volumeMounts=[{"name": "data", "mountPath": "/data"}],
    )
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": "training-data"}}
    space.start(container, volumes=[claim], terminationGracePeriodSeconds=600)
    space.printed("up")
    logs = f"state/pods-*/{space.name}_*/containers/main/0.log"
    assert list(space.cluster.folder.glob(logs))
    space.request("DELETE", "pods/pod")
    space.gone()
    assert (volume / "order").read_text() == "term\n"
    wait_until(lambda: not list(space.cluster.folder.glob(logs)), "the logs to go")


def test_init_containers_run_in_order_and_a_native_sidecar_stops_with_the_pod(space):
    shared = {"volumeMounts": [{"name": "shared", "mountPath": "/shared"}]}
    probe = {"exec": {"command": ["grep", "side", "/shared/order"]}}
    sidecar = shell(f"echo side >> /shared/order; {IDLE}", "side", restartPolicy="Always", startupProbe=probe, **shared)
    output = space.run(
        shell("cat /shared/order", **shared),
        initContainers=[
            shell("echo first > /shared/order", "first", **shared),
            sidecar,
            shell("echo last >> /shared/order", "last", **shared),
        ],
        volumes=[{"name": "shared", "emptyDir": {}}],
    )
    assert output == "first\nside\nlast\n"
    assert all("terminated" in status["state"] for status in space.pod()["status"]["initContainerStatuses"])


def test_a_failed_init_container_fails_the_pod_before_the_others_start(space):
    space.start(shell("true"), initContainers=[shell("exit 4", "init")])
    pod = space.finished()
    assert (pod["status"]["phase"], condition(pod, "Initialized")["status"]) == ("Failed", "False")
    assert state(pod, "waiting") == {"reason": "PodInitializing"}


def test_a_plain_sidecar_keeps_a_finished_pod_running(space):
    space.start(shell("true"), shell(IDLE, "side"))
    pod = space.wait(
        lambda pod: state(pod, "terminated") and "running" in pod["status"]["containerStatuses"][1]["state"]
    )
    assert (pod["status"]["phase"], condition(pod, "Ready")["status"]) == ("Running", "False")
    assert space.cluster.pids(space.name, "pod", "side")
    assert not space.cluster.pids(space.name, "pod", "main")


def test_on_failure_restarts_with_back_off_and_keeps_the_previous_log(space):
    script = "echo >> /v/runs; runs=`wc -l < /v/runs`; echo run $runs; [ $runs = 3 ]"
    container = shell(script, volumeMounts=[{"name": "v", "mountPath": "/v"}])
    assert space.run(container, restartPolicy="OnFailure", volumes=[{"name": "v", "emptyDir": {}}]) == "run 3\n"
    status = space.pod()["status"]["containerStatuses"][0]
    assert (status["restartCount"], status["lastState"]["terminated"]["exitCode"]) == (2, 1)
    assert space.kubectl("logs", "pod", "--previous").stdout == "run 2\n"
    assert "Back-off restarting" in space.event("BackOff")["message"]


def test_a_failed_liveness_probe_restarts_the_container(space):
    probe = {"exec": {"command": ["test", "!", "-e", "/tmp/sick"]}, "periodSeconds": 1, "failureThreshold": 1}
    space.start(shell(IDLE, livenessProbe=probe | {"timeoutSeconds": 30}), restartPolicy="Always")
    space.printed("up")
    space.kubectl("exec", "pod", "--", "touch", "/tmp/sick", check=False)  # The restart may cut it short.
    space.wait(lambda pod: pod["status"]["containerStatuses"][0]["restartCount"] == 1)
    assert space.event("Unhealthy")["message"].startswith("Liveness probe failed")


def test_readiness_follows_an_http_probe(space):
    probe = {"httpGet": {"path": "/flag", "port": 8000}, "periodSeconds": 1, "failureThreshold": 1}
    space.start(shell("exec python3 -m http.server -b $HOSTNAME -d /tmp", readinessProbe=probe))
    space.event("Unhealthy")
    assert condition(space.wait(lambda pod: state(pod, "running")), "Ready")["status"] == "False"
    space.execute("touch", "/tmp/flag")
    space.ready()
    space.execute("rm", "/tmp/flag")
    space.wait(lambda pod: condition(pod, "Ready")["status"] == "False")


def test_the_active_deadline_fails_a_pod_even_if_it_exits_0(space):
    space.start(shell(IDLE))
    space.printed("up")
    space.request("PATCH", "pods/pod", {"spec": {"activeDeadlineSeconds": 1}})
    pod = space.finished()
    assert (pod["status"]["phase"], pod["status"]["reason"]) == ("Failed", "DeadlineExceeded")
    assert state(pod, "terminated")["exitCode"] == 0


def test_a_termination_message_is_cut_at_4_kib_or_taken_from_the_log(space):
    space.start(python("open('/dev/termination-log', 'w').write('x' * 5000 + 'end')"))
    space.start(shell("seq 100; exit 1", terminationMessagePolicy="FallbackToLogsOnError"), name="quiet")
    assert state(space.finished(), "terminated")["message"] == "x" * 4093 + "end"
    assert state(space.finished("quiet"), "terminated")["message"].split() == [str(n) for n in range(21, 101)]


def test_a_pod_has_its_own_address_and_its_hostname_resolves_to_it(space):
    script = "import socket; print(socket.gethostname(), socket.gethostbyname(socket.gethostname()))"
    space.start(python(script), name="other")
    name, address = space.run(python(script), hostname="worker").split()
    assert (name, address) == ("worker", space.pod()["status"]["podIP"])
    assert space.finished("other")["status"]["podIP"] != address
    assert socket.gethostname() != name


def test_a_plain_user_has_no_name_and_can_write_only_to_tmp(space):
    script = """
import json, os, pwd, sys
places = [os.environ["HOME"], "/tmp", "/usr", sys.prefix]
print(json.dumps({
    "ids": [os.getuid(), os.getgid()],
    "named": os.getuid() in [entry.pw_uid for entry in pwd.getpwall()],
    "writable": [place for place in places if os.access(place, os.W_OK)],
}))
"""
    user = {"runAsUser": 1234, "runAsGroup": 55}
    seen = json.loads(space.run(python(script), securityContext=user))
    assert seen == {"ids": [1234, 55], "named": False, "writable": ["/tmp"]}
    locked = python(script, securityContext={"runAsUser": 0, "readOnlyRootFilesystem": True})
    seen = json.loads(space.run(locked, name="locked", securityContext=user))
    assert seen == {"ids": [0, 55], "named": True, "writable": []}


def test_a_program_runs_before_its_status_says_so(space):
    space.cluster.delay_status(600)
    space.start(shell(IDLE))
    wait_until(lambda: len(space.cluster.pids(space.name, "pod")) == 2, "the shell and its child")
    assert "podIP" not in space.pod()["status"]
    space.cluster.delay_status(0)
    assert space.ready()["status"]["podIP"]
