"""The table of commands. Only the one that runs is imported and defined."""

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

# A command is a function, or a Typer for one with subcommands. Its module's PARSERS may give it a class of its own.
_COMMANDS = {
    "Start": {
        "template": ("template:template", "Print a job template."),
        "convert": ("convert:convert", "Print the TrainingJob for a PaddleJob or a PyTorchJob."),
        "run": ("run:run", "Run a job file on this machine."),
        "data": ("data:app", "Put files on the data volume, and get them back."),
        "submit": ("submit:submit", "Run a job file, or a folder of code, on the cluster."),
    },
    "Follow": {
        "list": ("list:list_jobs", "List jobs or past runs, or rank them by a metric."),
        "status": ("status:status", "Show a job's ranks, progress, loss and diagnosis."),
        "logs": ("logs:logs", "Print a job's output, also after it is gone."),
        "wait": ("wait:wait", "Wait for jobs to end, and exit with their result."),
        "plot": ("plot:plot", "Draw the metrics of jobs as a picture."),
        "dashboard": ("dashboard:dashboard", "Serve a page of jobs, curves and logs to your browser."),
    },
    "Look inside": {
        "top": ("inspection:top", "Show each rank's step time, and its use of CPU, memory and GPUs."),
        "stacks": ("inspection:stacks", "Print where each rank's Python stands now."),
        "exec": ("inspection:execute", "Run a command or a shell beside a rank."),
    },
    "Steer": {
        "suspend": ("manage:suspend", "Stop jobs and free their pods."),
        "resume": ("manage:resume", "Let suspended jobs go on."),
        "scale": ("manage:scale", "Change the number of a job's trainer pods."),
        "update": ("manage:update", "Change fields of jobs, also while they run."),
        "retry": ("submit:retry", "Continue from the checkpoint of a job that has ended."),
        "delete": ("manage:delete", "Delete jobs. Their data stays."),
    },
    "Check": {
        "render": ("render:render", "Print the pods that a job file would make."),
        "doctor": ("doctor:doctor", "Check the cluster, and say what to fix."),
    },
}
_HOMES = {name: home for group in _COMMANDS.values() for name, (home, _) in group.items()}
_CLUSTER_FLAGS = ("-n", "--namespace", "--context", "--kubeconfig")
_PLAIN: dict[str, Any] = {
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(_HOMES)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _HOMES:
            self.commands = dict.fromkeys(_HOMES, self)  # Typer suggests from these names.
            return None
        file, _, attribute = _HOMES[cmd_name].partition(":")
        module = import_module(f"{__package__}.commands.{file}")
        found = getattr(module, attribute)
        holder = typer.Typer(**_PLAIN)
        if isinstance(found, typer.Typer):
            holder.add_typer(found, name=cmd_name)
        else:
            holder.command(cmd_name, cls=getattr(module, "PARSERS", {}).get(found))(found)
        return typer.main.get_group(holder).commands[cmd_name]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, _HOMES))
        for title, group in _COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in group.items()])

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _flags_last(self, ctx, args))


def _flags_last(command: Any, ctx: Any, args: list[str]) -> list[str]:
    """kubectl takes -n and its like before the command too. What needs no cluster, as help does not, ignores them."""
    if not any(word.startswith(_CLUSTER_FLAGS) for word in args):
        return args
    words, flags, rest = [], [], list(args)
    while rest and isinstance(command, TyperGroup):
        word = rest.pop(0)
        if word.startswith(_CLUSTER_FLAGS):
            flags += [word, rest.pop(0)] if word in _CLUSTER_FLAGS and rest else [word]
        else:
            words.append(word)
            command = command if word.startswith("-") else command.get_command(ctx, word)
    takes_them = command and any(parameter.name == "namespace" for parameter in command.params)
    return words + (flags if takes_them else []) + rest


app = typer.Typer(cls=_LazyGroup, no_args_is_help=True, **_PLAIN)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"paddlecrew {version('paddlecrew')}")
        raise typer.Exit


@app.callback()
def paddlecrew(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Distributed PaddlePaddle training, on Kubernetes or on this machine."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # Start-up makes much and frees little, so looking for garbage as often as usual only delays it.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # And so does the last look, before the exit.
    app()
