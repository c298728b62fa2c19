import pytest

from tests.staging.harness import LocalVolume, fill


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def _short_rest(monkeypatch):
    monkeypatch.setattr("paddlecrew.staging.transfer.sync._REST_SECONDS", 0)


@pytest.fixture
def volume(tmp_path):
    volume = LocalVolume(fill(tmp_path / "volume", {}))
    yield volume
    volume.close()


@pytest.fixture
def source(tmp_path):
    return fill(tmp_path / "source", {})


@pytest.fixture(params=["put", "get"])
def way(request, volume, source):
    """For what holds in both directions: a folder, the folder that it is copied to, and the call that does it."""
    there = volume.root / "set"
    if request.param == "put":
        return source, there, lambda **options: volume.put(source, "set", follow_links=False, **options)
    return fill(there, {}), source, lambda **options: volume.get("set", source, **options)
