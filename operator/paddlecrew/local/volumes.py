"""The local folders that stand in for a job's claims."""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import SpecError


@dataclass(frozen=True)
class Folders:
    data: Path
    output: Path
    by_mount_path: dict[str, Path]

    def translate(self, word: str) -> str:
        """Moves a path under a mount point, alone or as --option=PATH, to its folder. Other text stays as it is."""
        for mount_path in sorted(self.by_mount_path, key=len, reverse=True):
            if found := re.fullmatch(rf"(-[-\w]+=)?{re.escape(mount_path)}(/.*)?", word):
                # The result is expanded afterwards, and a folder's name is not a reference.
                return (found[1] or "") + str(self.by_mount_path[mount_path]).replace("$", "$$") + (found[2] or "")
        return word


def folders_of(job: TrainingJob, volume: Path | None, datasets: dict[str, Path], scratch: Path) -> Folders:
    spec, mounts = job.spec, {}
    # Whoever names a folder expects the output there, even if the job has no volume.
    data = volume.resolve() if volume else scratch / "data"
    if spec.volume:
        volume = volume or Path()
        datasets = {spec.volume.claim_name: volume} | datasets
        data = mounts[spec.volume.mount_path.rstrip("/")] = volume.resolve() / (spec.volume.sub_path or "")
    for index, dataset in enumerate(spec.datasets or []):
        if folder := datasets.get(dataset.claim_name):
            mounts[dataset.mount_path.rstrip("/")] = folder.resolve()
        elif not Path(dataset.mount_path).is_dir():
            raise SpecError(f"spec.datasets[{index}]: say where it is here, with --dataset {dataset.claim_name}=DIR")
    if volume or spec.scratch:
        return Folders(data, data / (job.output_dir or job.default_output), mounts)
    data.mkdir()
    home = Path.cwd() if os.access(".", os.W_OK) else Path(tempfile.mkdtemp(prefix="paddlecrew-output-"))
    return Folders(data, home / job.default_output, mounts)
