import base64

import pytest

from tests.cluster.workloads import IDLE, python, shell

pytestmark = pytest.mark.slow


def mounted(*names):
    return [{"name": name, "mountPath": f"/{name}"} for name in names]


def test_config_maps_secrets_and_fields_are_read_only_links(space):
    space.create("configmaps", "config", binaryData={"blob": base64.b64encode(b"\0\xff").decode()})
    space.create("secrets", "secret", stringData={"key": "hidden"})
    volumes = [
        {"name": "config", "configMap": {"name": "config"}},
        {"name": "secret", "secret": {"secretName": "secret", "items": [{"key": "key", "path": "a/b", "mode": 0o400}]}},
        {"name": "info", "downwardAPI": {"items": [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]}},
    ]
    script = "readlink /config/blob; od -An -tx1 /config/blob; stat -c %a /secret/a/b; cat /secret/a/b /info/labels"
    container = shell(f"{script}; ! touch /config/new 2>/dev/null", volumeMounts=mounted("config", "secret", "info"))
    assert space.run(container, volumes=volumes, labels={"a": "b"}) == '..data/blob\n 00 ff\n400\nhiddena="b"'


def test_a_projected_token_is_bound_to_its_pod_and_audience(space):
    source = {"serviceAccountToken": {"path": "token", "audience": "ours"}}
    space.start(shell(IDLE, volumeMounts=mounted("id")), volumes=[{"name": "id", "projected": {"sources": [source]}}])
    uid = space.ready()["metadata"]["uid"]
    token = space.execute("cat", "/id/token")

    def review(*audiences):
        body = {"spec": {"token": token, "audiences": audiences}}
        return space.cluster.api.request("POST", "/apis/authentication.k8s.io/v1/tokenreviews", body)["status"]

    assert review("ours")["user"]["extra"]["authentication.kubernetes.io/pod-uid"] == [uid]
    assert not review().get("authenticated")


def test_in_cluster_credentials_reach_the_api_server_under_rbac(space):
    script = """
import http.client, os, ssl
folder = "/var/run/secrets/kubernetes.io/serviceaccount"
host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
for path in ("/api", "/api/v1/pods"):
    api = http.client.HTTPSConnection(host, port, context=ssl.create_default_context(cafile=folder + "/ca.crt"))
    api.request("GET", path, headers={"Authorization": "Bearer " + open(folder + "/token").read()})
    print(api.getresponse().status)
"""
    assert space.run(python(script)).split() == ["200", "403"]


def test_dev_shm_is_64_mib_unless_a_volume_is_mounted_there(space):
    script = "df --output=fstype,size -BM /dev/shm | tail -1"
    assert space.run(shell(script)).split() == ["tmpfs", "64M"]
    container = shell(script, volumeMounts=[{"name": "shm", "mountPath": "/dev/shm"}])
    volume = {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}}
    assert space.run(container, name="large", volumes=[volume]).split() == ["tmpfs", "1024M"]


def test_claims_and_host_paths_honour_sub_path_and_read_only(space, tmp_path):
    folder = space.cluster.create_claim(space.name)
    (tmp_path / "input").write_text("from the host")
    mounts = [
        {"name": "claim", "mountPath": "/data/all", "readOnly": True},
        {"name": "claim", "mountPath": "/data", "subPath": "team/a"},
        *mounted("host"),
    ]
    volumes = [
        {"name": "claim", "persistentVolumeClaim": {"claimName": "training-data"}},
        {"name": "host", "hostPath": {"path": str(tmp_path)}},
    ]
    space.run(shell("cp /host/input . && ! touch all/new", volumeMounts=mounts, workingDir="/data"), volumes=volumes)
    assert (folder / "team/a/input").read_text() == "from the host"
