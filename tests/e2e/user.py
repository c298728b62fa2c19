"""Someone who has only the role edit, in one namespace."""

import pytest

from paddlecrew import Client


@pytest.fixture
def client(here, tmp_path, monkeypatch):
    """Also makes their kubeconfig the one that commands find."""
    here.as_editor(tmp_path / "kubeconfig")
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
