import os
from contextlib import closing

from paddlecrew.agent.environment.packages import CACHE, IDLE_SECONDS, RECORD, USED
from paddlecrew.client.jobs.resource import parse_job
from paddlecrew.client.package_cache import installs_on
from tests.staging.harness import LocalVolume, fill


def test_an_install_is_in_use_by_the_volumes_clock_however_far_ours_is_ahead(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    touches = {
        f"{CACHE}/{number:016x}-0000/{USED}": 10**9 - age for number, age in enumerate([0, 30, 2 * IDLE_SECONDS])
    }
    root = fill(tmp_path / "volume", dict.fromkeys(touches, b""))
    for path, when in touches.items():
        os.utime(root / path, (when, when))
        (root / path).with_name(RECORD).write_text('{"packages": [], "bytes": 0}')
    running = parse_job({"spec": {"pip": ["tool"], "volume": {"claimName": "claim"}}})
    with closing(LocalVolume(root)) as volume:
        assert [each.in_use for each in installs_on(volume, "claim", ".", [running])] == [True, True, False]
        assert not any(each.in_use for each in installs_on(volume, "claim", ".", []))
