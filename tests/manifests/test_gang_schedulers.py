import pytest

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import SpecError
from paddlecrew.coordinator.types import Group, Worker
from paddlecrew.manifests.gang_schedulers import parse_group
from paddlecrew.manifests.pod_groups import pod_group_of
from paddlecrew.manifests.pods import ClusterDefaults, pod_of, role_template
from tests.jobs import job

SIZES = {"trainer": {"replicas": 3, "gpu": 8, "cpu": "500m", "memory": "1Gi"}, "pserver": {"cpu": 2}}


def parts(**spec):
    parsed = TrainingJob.model_validate(job(**spec))
    return parsed, {role: role_template(parsed, role, ClusterDefaults()) for role in parsed.spec.roles()}


def member(group, role="trainer", **spec):
    parsed, templates = parts(**spec)
    return pod_of(parsed, Worker("name", role, 0, 0, "", group=group), templates[role])


def pod_group(group, **spec):
    parsed, templates = parts(**spec)
    return pod_group_of(parsed, group, templates)["spec"]


def test_volcanos_group_asks_for_the_least_that_the_job_runs_with():
    scheduling = {"gang": "volcano", "queue": "research", "priorityClassName": "batch"}
    sidecar = {"spec": {"containers": [{"name": "b", "image": "b", "resources": {"limits": {"cpu": "100m"}}}]}}
    spec = SIZES | {"trainer": SIZES["trainer"] | {"minReplicas": 2, "template": sidecar}}
    assert pod_group(Group("g", 3, "volcano", ""), scheduling=scheduling, **spec) == {
        "minMember": 3,
        "minTaskMember": {"trainer": 2, "pserver": 1},
        "minResources": {"cpu": "3.2", "memory": str(2**31), "nvidia.com/gpu": "16"},
        "queue": "research",
        "priorityClassName": "batch",
    }


def test_the_prepare_step_is_a_group_of_one():
    spec = SIZES | {"prepare": {"command": ["make"], "cpu": 1}}
    assert pod_group(Group("g", 0, "coscheduling", ""), **spec) == {"minMember": 1}
    assert pod_group(Group("g", 0, "volcano", ""), **spec)["minResources"] == {"cpu": "1"}
    annotations = member(Group("g", 0, "none", "q"), "prepare", **spec)["metadata"]["annotations"]
    assert annotations["kueue.x-k8s.io/pod-group-total-count"] == "1"


def test_a_bad_quantity_in_a_template_is_named():
    template = {"spec": {"containers": [{"name": "main", "resources": {"limits": {"rdma/hca": "one"}}}]}}
    with pytest.raises(SpecError, match="'one' is no quantity of rdma/hca"):
        pod_group(Group("g", 1, "volcano", ""), template=template)


@pytest.mark.parametrize("group", [Group("g", 3, "volcano", ""), Group("g", 3, "none", "team.a")])
def test_a_pod_remembers_its_group(group):
    assert parse_group(member(group, **SIZES)["metadata"]["annotations"]["paddlecrew.io/group"]) == group


def test_kueue_counts_the_pservers_too():
    metadata = member(Group("g", 3, "none", "q"), **SIZES)["metadata"]
    assert metadata["annotations"]["kueue.x-k8s.io/pod-group-total-count"] == "4"
    assert (
        metadata["labels"].items() >= {"kueue.x-k8s.io/pod-group-name": "g", "kueue.x-k8s.io/queue-name": "q"}.items()
    )


def test_a_template_may_name_another_scheduler():
    spec = {"scheduling": {"gang": "coscheduling"}}
    assert member(None, **spec)["spec"]["schedulerName"] == "scheduler-plugins-scheduler"
    assert member(None, template={"spec": {"schedulerName": "mine"}}, **spec)["spec"]["schedulerName"] == "mine"


def test_pods_keep_clear_of_credentials_autoscalers_and_meshes_unless_their_template_asks():
    def choices(**spec):
        pod = member(None, **spec)
        marks = pod["metadata"]["labels"] | pod["metadata"]["annotations"]
        names = ["cluster-autoscaler.kubernetes.io/safe-to-evict", "sidecar.istio.io/inject", "linkerd.io/inject"]
        return [pod["spec"]["automountServiceAccountToken"], *(marks[name] for name in names)]

    assert (
        choices() == choices(template={"spec": {"serviceAccountName": "mine"}}) == [False, "false", "false", "disabled"]
    )
    annotations = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true", "linkerd.io/inject": "enabled"}
    metadata = {"labels": {"sidecar.istio.io/inject": "true"}, "annotations": annotations}
    asked = choices(template={"metadata": metadata, "spec": {"automountServiceAccountToken": True}})
    assert asked == [True, "true", "true", "enabled"]
