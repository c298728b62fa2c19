import pytest

from tests.cluster.https import StatusError
from tests.cluster.workloads import IDLE, condition, python, shell, state

pytestmark = pytest.mark.slow


def test_a_pod_backs_off_until_its_image_can_be_pulled(space):
    space.cluster.set_image("late", pullable=False)
    space.start(shell("true", image="late"))
    assert 'Back-off pulling image "late"' in space.waiting("ImagePullBackOff")["message"]
    assert "waiting to start" in space.kubectl("logs", "pod", check=False).stderr
    space.cluster.set_image("late")
    assert space.finished()["status"]["phase"] == "Succeeded"


def test_a_container_waits_for_its_secret(space):
    space.start(shell("echo $key", envFrom=[{"secretRef": {"name": "late"}}]))
    assert space.waiting("CreateContainerConfigError")["message"] == 'secret "late" not found'
    space.create("secrets", "late", stringData={"key": "here"})
    space.finished()
    assert space.logs() == "here\n"


def test_run_as_non_root_refuses_root(space):
    space.start(shell("true"), securityContext={"runAsNonRoot": True, "runAsUser": 0})
    assert "breaks non-root policy" in space.waiting("CreateContainerConfigError")["message"]
    space.request("DELETE", "pods/pod")
    space.gone()


def test_an_image_without_python_gives_a_start_error_but_has_a_shell(space):
    space.cluster.set_image("bare", python=False)
    space.start(python("pass", image="bare"))
    space.start(shell("ls / > /dev/null; exit 1", image="bare"), name="shell")
    end = state(space.finished(), "terminated")
    assert (end["reason"], end["exitCode"], space.logs()) == ("StartError", 128, "")
    assert end["message"].endswith('exec: "python3": executable file not found in $PATH')
    assert (state(space.finished("shell"), "terminated")["reason"], space.logs("shell")) == ("Error", "")


def test_a_failed_mount_shows_only_in_an_event_and_heals(space):
    space.cluster.create_claim(space.name)
    space.cluster.break_claim(space.name, problem="no route")
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "training-data"}}
    space.start(shell("true", volumeMounts=[{"name": "data", "mountPath": "/data"}]), volumes=[volume])
    assert space.event("FailedMount")["message"] == 'MountVolume.SetUp failed for volume "data" : no route'
    assert space.waiting("ContainerCreating") == {"reason": "ContainerCreating"}
    assert "podIP" not in space.pod()["status"]
    space.cluster.heal_claim(space.name)
    assert space.finished()["status"]["phase"] == "Succeeded"


def test_a_refused_pod_fails_with_no_container_status(space):
    space.cluster.refuse_pods()
    space.start(shell("true"))
    status = space.finished()["status"]
    assert (status["phase"], status["reason"]) == ("Failed", "UnexpectedAdmissionError")
    assert "containerStatuses" not in status
    assert space.event("UnexpectedAdmissionError")["message"] in status["message"]
    assert space.run(shell("echo admitted"), name="next") == "admitted\n"


def test_an_out_of_memory_kill_takes_the_whole_container(space):
    space.start(shell(IDLE))
    space.ready()
    space.cluster.oom_kill(space.name, "pod")
    end = state(space.finished(), "terminated")
    assert (end["reason"], end["exitCode"]) == ("OOMKilled", 137)
    assert space.cluster.pids(space.name) == []
    with pytest.raises(StatusError, match="has finished"):
        space.cluster.oom_kill(space.name, "pod")


@pytest.mark.parametrize(
    ("fault", "message", "disruption"),
    [
        ("evict", "The node was low on resource: memory.", "TerminationByKubelet"),
        ("exceed_storage_limit", "exceeds the total limit of containers 2Gi.", None),
    ],
)
def test_only_an_eviction_under_node_pressure_is_a_disruption(space, fault, message, disruption):
    space.start(shell(IDLE, resources={"limits": {"ephemeral-storage": "2Gi"}}), restartPolicy="Always")
    space.printed("up")
    getattr(space.cluster, fault)(space.name, "pod")
    pod = space.finished()
    assert (pod["status"]["phase"], pod["status"]["reason"]) == ("Failed", "Evicted")
    assert message in pod["status"]["message"]
    assert message in space.event("Evicted")["message"]
    assert condition(pod, "DisruptionTarget").get("reason") == disruption
