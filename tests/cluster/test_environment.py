import json

import pytest

from tests.cluster.workloads import IDLE, python, shell

pytestmark = pytest.mark.slow

PRINT_VARIABLES = "import json, os; print(json.dumps(dict(os.environ)))"


def test_a_container_has_only_its_pods_variables(space):
    names = {
        line.partition("=")[0] for line in space.run({"name": "main", "image": "any", "args": ["env"]}).split("\n")
    }
    kubernetes = {"KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"}
    assert names - {""} == {"PATH", "HOME", "HOSTNAME", "PWD", "NVIDIA_VISIBLE_DEVICES", *kubernetes}


def test_references_expand_once_and_only_to_earlier_variables(space):
    values = {"A": "a", "B": "$(A) $(C) $$(A)", "C": "c"}
    container = python(
        "import json, sys; print(json.dumps(sys.argv[1:]))",
        args=["$(B)", "$$(C) $$$(C)", "$(PATH) $C $( $"],
        env=[{"name": name, "value": value} for name, value in values.items()],
    )
    assert json.loads(space.run(container)) == ["a $(C) $(A)", "$(C) $c", "$(PATH) $C $( $"]


def test_variables_come_from_fields_resources_secrets_and_config_maps(space):
    space.create("secrets", "secret", stringData={"key": "hidden"})
    space.create("configmaps", "config", data={"key": "größe\n"})
    sources = {
        "IP": {"fieldRef": {"fieldPath": "status.podIP"}},
        "LABEL": {"fieldRef": {"fieldPath": "metadata.labels['example.com/team']"}},
        "MILLICORES": {"resourceFieldRef": {"resource": "requests.cpu", "divisor": "1m"}},
        "CORES": {"resourceFieldRef": {"resource": "requests.cpu"}},
        "UNLIMITED": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Gi"}},
        "SECRET": {"secretKeyRef": {"name": "secret", "key": "key"}},
        "CONFIG": {"configMapKeyRef": {"name": "config", "key": "key"}},
        "OPTIONAL": {"secretKeyRef": {"name": "absent", "key": "key", "optional": True}},
    }
    container = python(
        PRINT_VARIABLES,
        env=[{"name": name, "valueFrom": source} for name, source in sources.items()],
        envFrom=[{"prefix": "ALL_", "secretRef": {"name": "secret"}}],
        resources={"requests": {"cpu": "1500m"}},
    )
    seen = json.loads(space.run(container, labels={"example.com/team": "asr"}))
    expected = [space.pod()["status"]["podIP"], "asr", "1500", "2", "512", "hidden", "größe\n", None, "hidden"]
    assert [seen.get(name) for name in [*sources, "ALL_key"]] == expected


def test_pods_get_gpus_of_their_own_until_the_node_has_none_left(space):
    def start(name, gpus):
        container = shell(f"echo $NVIDIA_VISIBLE_DEVICES; {IDLE}", resources={"limits": {"nvidia.com/gpu": gpus}})
        space.start(container, name=name, nodeName="node-0")

    def devices(name):
        space.printed("up", name)
        return set(space.logs(name).split()[0].split(","))

    for name, gpus in {"five": 5, "three": 3, "none": 0, "extra": 1}.items():
        start(name, gpus)
    assert (len(devices("five")), len(devices("five") | devices("three"))) == (5, 8)
    assert devices("none") == {"all"}
    assert space.finished("extra")["status"]["reason"] == "UnexpectedAdmissionError"

    freed = devices("three")
    space.request("DELETE", "pods/three")
    space.gone("three")
    start("next", 3)
    assert devices("next") == freed
