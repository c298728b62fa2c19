"""paddlecrew doctor."""

import shutil
import sys
import textwrap
from typing import Annotated

import typer

from paddlecrew.cli.display.printing import print_document
from paddlecrew.cli.options import Format, on_cluster, seconds
from paddlecrew.client.client import Client
from paddlecrew.client.doctor.findings import Finding
from paddlecrew.names import DEFAULT_CLAIM

_INDENT = " " * 20


@on_cluster
def doctor(
    client: Client,
    claim: Annotated[str, typer.Option(metavar="NAME", help="The claim to check.")] = DEFAULT_CLAIM,
    timeout: Annotated[str, typer.Option(metavar="TIME", help="How long to wait for each test pod.")] = "2m",
    output: Annotated[Format | None, typer.Option("--output", "-o", metavar="json|yaml", help="Print as data.")] = None,
) -> None:
    """Check your rights, the operator and the way to it, the network's policies, the volume and the GPUs.

    It runs a few small test pods, and deletes them. Exits 1 if a check failed.
    """
    findings = []
    for finding in client.doctor(claim, seconds(timeout)):
        findings.append(finding)
        if not output:
            _show(finding)
    if output:
        print_document({"findings": [finding._asdict() for finding in findings]}, output)
    raise typer.Exit(int(any(finding.verdict == "failed" for finding in findings)))


def _show(finding: Finding) -> None:
    from rich.console import Console
    from rich.text import Text

    width = max(20, shutil.get_terminal_size().columns - len(_INDENT)) if sys.stdout.isatty() else sys.maxsize
    parts = [finding.text, finding.fix and f"fix: {finding.fix}"]
    lines = [line for part in parts for line in textwrap.wrap(part, width, break_on_hyphens=False)]
    colour = {"ok": "green", "failed": "red"}.get(finding.verdict, "yellow")
    text = Text.assemble((finding.verdict.ljust(9), colour), finding.subject.ljust(11), f"\n{_INDENT}".join(lines))
    Console().print(text, soft_wrap=True)
