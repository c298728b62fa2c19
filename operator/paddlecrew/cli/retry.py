"""paddlecrew retry."""

from pathlib import Path
from typing import Annotated

from paddlecrew.client.client import Client

from .cluster import on_cluster
from .data_progress import progress_bar
from .options import JobName, Output, Settings, Wait, changes_from, option
from .printing import note
from .submit import report


@on_cluster
def retry(
    client: Client,
    job: JobName,
    settings: Settings = None,
    code: Annotated[Path | None, option("FOLDER", "New code. Default: the old job's.")] = None,
    name: Annotated[str | None, option("NAME", "Default: JOB-retry-1, and so on.")] = None,
    wait: Wait = False,
    output: Output = None,
) -> None:
    """Create a job that continues from the checkpoint of one that has ended, and print its name.

    \b
      paddlecrew retry speech --set trainer.memory=64Gi

    It is refused while another job that has not ended writes to the same folder.
    """
    with progress_bar() as progress:
        created = client.retry(job, changes=changes_from(settings), name=name, code=code, progress=progress)
    if not created.spec.volume:
        note(f"{job} had no volume, and so no checkpoint: this starts from the beginning.")
    report(client, created, wait, output)
