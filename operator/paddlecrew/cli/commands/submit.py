"""paddlecrew submit and retry."""

import os
import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from paddlecrew.cli.display.printing import note, print_document
from paddlecrew.cli.display.progress_bar import progress_bar
from paddlecrew.cli.options import JobName, Output, Settings, Wait, changes_from, on_cluster, option
from paddlecrew.client.client import Client
from paddlecrew.client.errors import InvalidError

if TYPE_CHECKING:
    from paddlecrew.api.job import TrainingJob
    from paddlecrew.client.jobs.resource import StoredJob

_SCRIPTS = (".py", ".sh")


@on_cluster
def submit(
    client: Client,
    source: Annotated[str, typer.Argument(metavar="FILE|FOLDER|URL", hidden=True)],
    command: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND", hidden=True)] = None,
    name: Annotated[str | None, option("NAME", "Default: the file's, or the folder's.")] = None,
    generate_name: Annotated[
        str | None, option("[PREFIX]", "Add five random letters to the name, or to PREFIX.")
    ] = None,
    code: Annotated[str | None, option("FOLDER|URL", "Code to stage for a job file.")] = None,
    revision: Annotated[str | None, option("NAME", "Of a git URL: a branch, a tag or a commit.")] = None,
    image: Annotated[str | None, option("NAME", "Default: the chart's trainer image.")] = None,
    requirements: Annotated[Path | None, option("FILE", "Install what this pip requirements file lists.")] = None,
    pip: Annotated[list[str] | None, option("NAME", "Install this package, as in 'pandas>=2'.")] = None,
    replicas: Annotated[int | None, option("N", "Trainer pods.")] = None,
    gpu: Annotated[int | None, option("N", "GPUs for each pod. Each gets a rank.")] = None,
    processes: Annotated[int | None, option("N", "Ranks in each pod, if not one for each GPU.")] = None,
    cpu: Annotated[str | None, option("CORES", "For each pod, as in 4 or 500m.")] = None,
    memory: Annotated[str | None, option("SIZE", "For each pod, as in 16Gi.")] = None,
    pservers: Annotated[int | None, option("N", "Parameter servers. 0: collective mode.")] = None,
    passes: Annotated[int | None, option("N", "Given to the ranks as PASSES.")] = None,
    claim: Annotated[str | None, option("NAME", "The volume. Default: training-data.")] = None,
    require: Annotated[list[str] | None, option("PATH", "Fail at once if the volume lacks this.")] = None,
    output_dir: Annotated[str | None, option("PATH", "On the volume. Default: runs/NAME-UID.")] = None,
    env: Annotated[
        list[str] | None, option("NAME=VALUE", "A variable. NAME alone passes on yours.", "--env", "-e")
    ] = None,
    label: Annotated[list[str] | None, option("KEY=VALUE", "A label.", "--label", "-l")] = None,
    settings: Settings = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the job; stage and create nothing.")] = False,
    wait: Wait = False,
    output: Output = None,
) -> None:
    """Run a job file, a folder of code or a git repository on the cluster, and print the job's name.

    \b
      paddlecrew submit job.yaml --wait
      paddlecrew submit . --replicas 2 --gpu 4 -- python train.py

    The job works in its own copy of the folder, without .git, virtual environments, keys, tokens and what git
    ignores. Each rank runs COMMAND. There and in --env, $(NAME) is a rank's variable, as in '$(DATA_DIR)'. A FILE of -
    is standard input. A PaddleJob or a PyTorchJob is converted, as by `paddlecrew convert`.
    """
    from paddlecrew.client.code.git_source import is_git_url

    job: Path | dict[str, Any] = Path("/dev/stdin" if source == "-" else source)
    from_git = is_git_url(source)
    if from_git or os.path.isdir(source):
        if not command or code:
            what, shown = ("git URL", "URL") if from_git else ("folder", source)
            raise InvalidError(f"a {what} takes a command and no --code, as in: submit {shown} -- python train.py")
        last = re.split("[/:]", source.rstrip("/"))[-1].removesuffix(".git") if from_git else source
        job, code = {"metadata": {"name": _name_of(Path(last))}, "spec": {}}, source
    elif source.endswith(_SCRIPTS) and os.path.exists(source):
        folder, script = os.path.split(source)
        line = shlex.join([folder or ".", "--", "sh" if source.endswith(".sh") else "python", script])
        raise InvalidError(f"{source}: is a script and no job file; submit its folder: paddlecrew submit {line}")
    flags = {
        "metadata.name": generate_name or name,
        "image": image,
        "command": command and [_literal(word) for word in command],
        "trainer.replicas": replicas,
        "trainer.gpu": gpu,
        "trainer.processes": processes,
        "trainer.cpu": cpu,
        "trainer.memory": memory,
        "pserver.replicas": pservers or None,
        "passes": passes,
        "volume.claimName": claim,
        "volume.require": require or None,
        "volume.output": output_dir,
    }
    changes: dict[str, Any] = {path: value for path, value in flags.items() if value is not None and value != []}
    changes |= ({"args": None} if command else {}) | ({"pserver": None} if pservers == 0 else {})
    changes |= dict(map(_variable, env or [])) | dict(map(_label, label or [])) | changes_from(settings)
    given: dict[str, Any] = {"code": code, "requirements": requirements, "pip": pip or (), "changes": changes}
    given |= {"revision": revision, "generate_name": generate_name is not None}
    if dry_run:
        print_document(client.draft(job, **given), output or "yaml")
        if code and not is_git_url(code):
            _describe_code(Path(code))
        return
    with progress_bar() as progress:
        created = client.submit(job, **given, progress=progress)
    _warn_of_script_left_here(created)
    report(client, created, wait, output)


def report(client: Client, job: "StoredJob", wait: bool, output: str | None) -> None:
    name = job.metadata.name
    if not output:
        print(name, flush=True)
    if wait:
        from paddlecrew.cli.display.follow import follow

        follow(client, job, output)
    elif output:
        print_document(job.document, output)
    elif sys.stdout.isatty():
        note(f"Follow it with: paddlecrew status --watch {name}")


def _warn_of_script_left_here(job: "TrainingJob") -> None:
    """A job file that works with `paddlecrew run` finds no such script in the chart's image."""
    spec = job.spec
    scripts = [word for word in spec.command_of("trainer") if word.endswith(_SCRIPTS) and not os.path.isabs(word)]
    if scripts and os.path.isfile(scripts[0]) and not spec.image and not (spec.volume and spec.volume.working_dir):
        note(f"warning: {scripts[0]} is on this machine, but was not staged; `--code .` sends this folder along")


def _describe_code(folder: Path) -> None:
    from paddlecrew.client.code.selection import code_files

    files = code_files(folder)
    listed = ", ".join(files[:10]) + (f" and {len(files) - 10} more" if files[10:] else "")
    note(f"Without --dry-run, these are staged as the workingDir: {listed}")


def _name_of(folder: Path) -> str:
    return re.sub("[^a-z0-9]+", "-", folder.resolve().name.lower())[:63].strip("-") or "job"


def _literal(text: str) -> str:
    """In a spec $$ means $, which nobody who types a password or a shell line expects."""
    return text.replace("$$", "$$$$")


def _variable(setting: str) -> tuple[str, str]:
    name, equals, value = setting.partition("=")
    if not name or not (equals or name in os.environ):
        raise InvalidError(f"--env: {setting!r} is neither NAME=VALUE nor a variable that you have exported")
    return f"env.{name}", _literal(value) if equals else os.environ[name].replace("$", "$$")


def _label(setting: str) -> tuple[str, str]:
    key, equals, value = setting.partition("=")
    if not (key and equals):
        raise InvalidError(f"--label: {setting!r} is not KEY=VALUE")
    return f"metadata.labels.{key}", value


class _SubmitParser(TyperCommand):
    """Lets --generate-name stand alone, which Typer has no way to say."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ours = args.index("--") if "--" in args else len(args)
        for at in (at for at in range(ours) if args[at] == "--generate-name"):
            if not re.fullmatch(r"\w[-\w]*", "".join(args[at + 1 : at + 2])):
                args[at] += "="
        return super().parse_args(ctx, args)


PARSERS = {submit: _SubmitParser}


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
