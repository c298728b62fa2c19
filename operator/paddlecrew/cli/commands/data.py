"""paddlecrew data."""

import sys
import time
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from paddlecrew.cli.display.files import print_entries, print_installs, print_summary, shown, size_text
from paddlecrew.cli.display.progress_bar import progress_bar
from paddlecrew.cli.options import Format, on_cluster
from paddlecrew.client.client import Client
from paddlecrew.names import DEFAULT_CLAIM

if TYPE_CHECKING:
    from paddlecrew.client.data import Data

app = typer.Typer(
    no_args_is_help=True,
    help="Put files on the data volume, and get them back.\n\n"
    "Paths are relative to the volume, which jobs see as /data. Put -- before a name that starts with a dash.",
)

AccessMode = Literal["ReadWriteMany", "ReadWriteOnce"]
Claim = Annotated[str, typer.Option("--claim", metavar="NAME", help="The PersistentVolumeClaim.")]
Image = Annotated[
    str | None,
    typer.Option("--image", metavar="IMAGE", help="For the helper pod: any with python3. Default: the operator's."),
]
Secret = Annotated[str | None, typer.Option("--secret", metavar="NAME", help="The Secret with the credentials.")]
Wait = Annotated[bool, typer.Option("--wait/--no-wait", help="Follow the copy to its end, or only start it.")]
Rehash = Annotated[bool, typer.Option("--rehash", help="Compare even the files that were equal and are untouched.")]
Output = Annotated[
    Format | None, typer.Option("--output", "-o", metavar="json|yaml", help="Print the result for programs.")
]


def _open(client: Client, claim: str, image: str | None = None) -> "Data":
    from paddlecrew.client.data import Data

    return Data(client.connection, claim, image, lambda text: print(shown(text), file=sys.stderr))


@app.command(short_help="Create the volume's claim.")
@on_cluster
def init(
    client: Client,
    size: Annotated[str, typer.Option("--size", metavar="SIZE", help="How much to ask for.")] = "100Gi",
    storage_class: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the cluster's.")] = None,
    access_mode: Annotated[
        AccessMode, typer.Option(metavar="MODE", help="With ReadWriteOnce, all pods of a job share one node.")
    ] = "ReadWriteMany",
    claim: Claim = DEFAULT_CLAIM,
) -> None:
    """Create the volume's claim, unless it exists."""
    with _open(client, claim) as data:
        created = data.init(size, storage_class, access_mode)
        print(f"persistentvolumeclaim/{claim} {'created' if created else 'exists, and is left as it is'}", flush=True)
        if why := data.why_unbound():
            print(
                f"warning: it has no volume yet: {why}\nIf that lasts, run `kubectl delete pvc {claim}`, and try "
                "another --storage-class, or --access-mode ReadWriteOnce.",
                file=sys.stderr,
            )


@app.command(short_help="Copy a folder's contents, or a file, to the volume.")
@on_cluster
def put(
    client: Client,
    source: Annotated[str, typer.Argument(metavar="SOURCE", hidden=True)],
    dest: Annotated[str, typer.Argument(metavar="DEST", hidden=True)] = ".",
    delete: Annotated[bool, typer.Option("--delete", help="Remove from DEST what SOURCE does not have.")] = False,
    follow_links: Annotated[
        bool | None,
        typer.Option(
            "--follow-links/--no-follow-links",
            "-L",
            help="Follow the links that lead out of SOURCE, or leave them out. Without either, they are refused.",
        ),
    ] = None,
    rehash: Rehash = False,
    claim: Claim = DEFAULT_CLAIM,
    image: Image = None,
    output: Output = None,
) -> None:
    """Copy SOURCE to the volume: a folder's contents into DEST, and a file to DEST or into DEST/. Without DEST, to the
    volume's root.

    Only what differs in content is sent. Each file appears whole, and a transfer that was cut short goes on from where
    it stopped.
    """
    began = time.monotonic()
    with _open(client, claim, image) as data, progress_bar() as bar:
        summary = data.put(source, dest, delete=delete, follow_links=follow_links, rehash=rehash, progress=bar)
    print_summary(summary, "sent", time.monotonic() - began, output)


@app.command(short_help="Copy a folder's contents, or a file, from the volume.")
@on_cluster
def get(
    client: Client,
    source: Annotated[str, typer.Argument(metavar="SOURCE", hidden=True)],
    dest: Annotated[str, typer.Argument(metavar="DEST", hidden=True)] = ".",
    rehash: Rehash = False,
    claim: Claim = DEFAULT_CLAIM,
    image: Image = None,
    output: Output = None,
) -> None:
    """Copy SOURCE from the volume: a folder's contents into DEST, and a file to DEST or into DEST/. Without DEST, to
    this folder.

    Only what differs in content is fetched. Each file appears whole, and a transfer that was cut short goes on from
    where it stopped.
    """
    began = time.monotonic()
    with _open(client, claim, image) as data, progress_bar() as bar:
        summary = data.get(source, dest, rehash=rehash, progress=bar)
    print_summary(summary, "fetched", time.monotonic() - began, output)


@app.command("import", short_help="Copy from S3 or a web server to the volume.")
@on_cluster
def import_(
    client: Client,
    url: Annotated[str, typer.Argument(metavar="URL", hidden=True)],
    path: Annotated[str, typer.Argument(metavar="PATH", hidden=True)],
    secret: Secret = None,
    claim: Claim = DEFAULT_CLAIM,
    wait: Wait = True,
    output: Output = None,
) -> None:
    """Copy a file, or a folder's contents, from URL into the folder PATH of the volume.

    \b
      paddlecrew data import s3://my-bucket/speech speech --secret aws

    A job makes the copy inside the cluster, and goes on if you leave. Files that are unchanged are skipped.
    """
    from .submit import report

    report(client, client.import_data(url, path, secret=secret, claim=claim), wait, output)


@app.command(short_help="Copy from the volume to S3 or a WebDAV server.")
@on_cluster
def export(
    client: Client,
    path: Annotated[str, typer.Argument(metavar="PATH", hidden=True)],
    url: Annotated[str, typer.Argument(metavar="URL", hidden=True)],
    secret: Secret = None,
    claim: Claim = DEFAULT_CLAIM,
    wait: Wait = True,
    output: Output = None,
) -> None:
    """Copy a file, or a folder's contents, from PATH on the volume into the folder URL.

    \b
      paddlecrew data export models/asr s3://my-bucket/asr --secret aws

    A job makes the copy inside the cluster, and goes on if you leave. Files that are unchanged are skipped.
    """
    from .submit import report

    report(client, client.export_data(path, url, secret=secret, claim=claim), wait, output)


@app.command(short_help="List a folder of the volume.")
@on_cluster
def ls(
    client: Client,
    path: Annotated[str, typer.Argument(metavar="PATH", hidden=True)] = ".",
    recursive: Annotated[bool, typer.Option("--recursive", "-r", "-R", help="Also the folders in it.")] = False,
    long: Annotated[bool, typer.Option("--long", "-l", help="With sizes and times.")] = False,
    claim: Claim = DEFAULT_CLAIM,
    image: Image = None,
    output: Output = None,
) -> None:
    """List a folder of the volume, by default its root. Exits 3 if PATH is not there.

    A link shows as what it leads to, if that is on the volume.
    """
    with _open(client, claim, image) as data:
        print_entries(data.ls(path, recursive, follow_links=True), long, output)


@app.command(short_help="Remove files or folders from the volume.")
@on_cluster
def rm(
    client: Client,
    paths: Annotated[list[str], typer.Argument(metavar="PATH", hidden=True)],
    recursive: Annotated[bool, typer.Option("--recursive", "-r", "-R", help="Folders too, with all in them.")] = False,
    claim: Claim = DEFAULT_CLAIM,
    image: Image = None,
) -> None:
    """Remove files or folders from the volume, but never its root."""
    with _open(client, claim, image) as data:
        for path in paths:
            data.rm(path, recursive)


@app.command(short_help="List or clear the packages that jobs have installed.")
@on_cluster
def cache(
    client: Client,
    clear: Annotated[bool, typer.Option("--clear", help="First remove all that no job is using.")] = False,
    sub_path: Annotated[str, typer.Option(metavar="PATH", help="For jobs that have this volume.subPath.")] = ".",
    claim: Claim = DEFAULT_CLAIM,
    image: Image = None,
    output: Output = None,
) -> None:
    """List the requirements that jobs have installed on the volume, each with its size and last use.

    A job that needs one that has been cleared installs it again.
    """
    with _open(client, claim, image) as data:
        if clear:
            removed = data.clear_installs(sub_path)
            print(f"removed {len(removed)} ({size_text(sum(each.size for each in removed))})", file=sys.stderr)
        print_installs(data.installs(sub_path), output)
