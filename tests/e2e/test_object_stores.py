"""paddlecrew data import and export, and an upload by the finish step."""

import json

import pytest

from tests.cli.shell import paddlecrew
from tests.jobs import job
from tests.staging.s3 import KEY, KEY_ID, s3_server


@pytest.fixture
def s3(here, cluster, tmp_path):
    with s3_server(tmp_path, cluster.host_address) as server:
        for name, keys in {"right": server.secret, "wrong": server.secret | {"AWS_SECRET_ACCESS_KEY": "x" * 9}}.items():
            here.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": keys})
        yield server


def test_data_comes_from_a_bucket_and_results_go_back_with_no_credential_on_the_way(here, client, data, s3, tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/a").write_text("words")
    s3.rclone("copy", tmp_path / "set", ":s3:bucket/$(SET)")
    assert "data import" in paddlecrew("data put s3://bucket/set", code=2).stderr

    refused = paddlecrew("data import s3://bucket/set set --secret wrong", code=1)
    assert "check the credentials in the Secret" in refused.stderr
    first, same = (client.import_data("s3://bucket/$(SET)", "set", secret="right") for _ in range(2))
    assert (client.wait(first).status.phase, same.metadata.uid) == ("Succeeded", first.metadata.uid)
    again = client.import_data("s3://bucket/$(SET)", "set", secret="right")
    assert (first.metadata.name[-2:], again.metadata.name) == ("-1", first.metadata.name[:-1] + "2")
    assert client.wait(again).status.phase == "Succeeded"
    assert "copied 1 file" in paddlecrew("data export set s3://bucket/copy --secret right").stdout

    upload = {"command": ["paddlecrew-copy", "$(OUTPUT_DIR)", "s3://bucket/run"]}
    train = ["sh", "-c", 'cp "$DATA_DIR/set/a" "$OUTPUT_DIR/model"']
    here.apply(job(command=train, volume={}, finish=upload, envFrom=[{"secretRef": {"name": "right"}}]))
    here.reaches("Succeeded")
    assert s3.rclone("cat", ":s3:bucket/copy/a") == s3.rclone("cat", ":s3:bucket/run/model") == b"words"

    stored = b"".join(data.read(each.path) for each in data.ls(recursive=True) if each.kind == "file").decode()
    told = json.dumps(here.items("trainingjobs") + here.items("events")) + stored + refused.stdout + refused.stderr
    assert "copied 1 file" in told and KEY not in told and KEY_ID not in told
