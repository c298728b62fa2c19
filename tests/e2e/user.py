"""Someone who has only the role edit, in one namespace."""

import json

import pytest

from paddlecrew import Client


@pytest.fixture
def client(here, tmp_path, monkeypatch):
    """Also makes their kubeconfig the one that commands find."""
    here.kubectl("create", "rolebinding", "user", "--clusterrole=edit", f"--serviceaccount={here.name}:default")
    config = json.loads(here.kubectl("config", "view", "--raw", "--minify", "--flatten", "-o", "json"))
    config["users"][0]["user"] = {"token": here.kubectl("create", "token", "default").strip()}
    config["contexts"][0]["context"]["namespace"] = here.name
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with Client() as client:
        yield client


@pytest.fixture
def data(client):
    with client.data() as data:
        data.init("1Gi")
        yield data
