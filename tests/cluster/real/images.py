"""Gets this checkout's images onto the nodes. Large layers are unpacked once, into the disk that all start from."""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

from tests.cluster.programs import Daemons
from tests.cluster.real.guest import BUILD, DISK, Guest

_LAYOUT, _UNPACKED = BUILD / "images", BUILD / "unpacked.json"
# A guest unpacks about this much in a few seconds.
_MOST_BYTES_AT_BOOT = 60 * 2**20


def offer_images(state: Path, daemons: Daemons) -> None:
    """Leaves an archive for the guests to import as they boot, without the layers that their disk has."""
    # Clusters that start together share the disk.
    with open(BUILD / "disk.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _offer(state, daemons)


def _offer(state: Path, daemons: Daemons) -> None:
    if sum((_LAYOUT / name).stat().st_size for name in _blobs() - _unpacked()) > _MOST_BYTES_AT_BOOT:
        print("Unpacking the images into the nodes' disk, which takes a few minutes", flush=True)
        # From the bare disk, since the layers of earlier images would fill it.
        _UNPACKED.unlink(missing_ok=True)
        subprocess.run(["cp", "--sparse=always", "--remove-destination", BUILD / "disk.img", DISK], check=True)
        _write_archive(state / "host")
        (state / "unpacking").mkdir()
        shutil.copytree(state / "host", state / "unpacking/host", copy_function=os.link)
        guest = Guest(0, state / "unpacking", daemons, keeps_changes=True)
        guest.power_on()
        guest.wait_for_boot()
        # Names of their own keep containerd from collecting these layers when newer images take the others.
        guest.run("""
            for name in $(ctr -n k8s.io images list -q | grep -v -e ^sha256: -e /unpacked/); do
                ctr -n k8s.io images tag --force $name localhost/unpacked/$name
            done; sync; echo u > /proc/sysrq-trigger; sleep 2; sync""")
        guest.power_off()
        shutil.rmtree(state / "unpacking")
        _UNPACKED.write_text(json.dumps(sorted(_blobs())))
    _write_archive(state / "host")


def _unpacked() -> set[str]:
    return set(json.loads(_UNPACKED.read_text())) if _UNPACKED.exists() else set()


def _write_archive(folder: Path) -> None:
    wanted = _blobs()
    with tarfile.open(folder / "images.tar", "w") as archive:
        for name in ("oci-layout", "index.json", *sorted(wanted - _unpacked())):
            archive.add(_LAYOUT / name, name)
    (folder / "images.id").write_text(hashlib.sha256((_LAYOUT / "index.json").read_bytes()).hexdigest())
    for path in (_LAYOUT / "blobs/sha256").iterdir():
        if str(path.relative_to(_LAYOUT)) not in wanted:
            path.unlink()


def _blobs() -> set[str]:
    def path_of(descriptor: dict[str, str]) -> str:
        return "blobs/" + descriptor["digest"].replace(":", "/")

    manifests = set(map(path_of, json.loads((_LAYOUT / "index.json").read_bytes())["manifests"]))
    documents = [json.loads((_LAYOUT / name).read_bytes()) for name in manifests]
    return manifests | {path_of(part) for each in documents for part in (each["config"], *each["layers"])}
