"""What the data commands print."""

import sys
import time
from typing import TYPE_CHECKING

from .printing import print_document

if TYPE_CHECKING:
    from paddlecrew.client.data import Entry, Summary
    from paddlecrew.client.package_cache import Install

_MOST_WARNINGS = 10
_MOST_PACKAGES = 4
_MARKS = {"folder": "/", "link": "@"}


def shown(text: str) -> str:
    """Any job can name a file, and a name must not command the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


def print_entries(entries: "list[Entry]", long: bool, form: str | None) -> None:
    if form:
        print_document({"items": [entry._asdict() | {"path": _text(entry.path)} for entry in entries]}, form)
    else:
        sys.stdout.writelines(_line(entry, long) + "\n" for entry in entries)


def _text(path: str) -> str:
    """A name on Linux need not be UTF-8."""
    return path.encode(errors="backslashreplace").decode()


def _line(entry: "Entry", long: bool) -> str:
    if not long:
        return shown(entry.path) + ("/" if entry.kind == "folder" else "")
    size = size_text(entry.size) if entry.kind == "file" else "-"
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.modified))
    return f"{size:>8}  {when}  {shown(entry.path)}{'*' if entry.executable else _MARKS.get(entry.kind, '')}"


def print_installs(installs: "list[Install]", form: str | None) -> None:
    if form:
        print_document({"items": [install._asdict() for install in installs]}, form)
        return
    for install in installs:
        when = "in use" if install.in_use else time.strftime("%Y-%m-%d %H:%M", time.localtime(install.used))
        names, more = install.packages[:_MOST_PACKAGES], len(install.packages) - _MOST_PACKAGES
        listed = " ".join(names) + (f" and {more} more" if more > 0 else "")
        print(shown(f"{size_text(install.size):>8}  {when:16}  {install.path}  {listed}").rstrip())


def warn_of_skipped(skipped: dict[str, str]) -> None:
    for path, why in list(skipped.items())[:_MOST_WARNINGS]:
        print(shown(f"warning: left out {path}, which {why}"), file=sys.stderr)
    if len(skipped) > _MOST_WARNINGS:
        print(f"warning: left out {len(skipped) - _MOST_WARNINGS:,} more", file=sys.stderr)


def print_summary(summary: "Summary", verb: str, seconds: float, form: str | None) -> None:
    if form:
        print_document(
            summary._asdict() | {"skipped": {_text(path): why for path, why in summary.skipped.items()}}, form
        )
        return
    warn_of_skipped(summary.skipped)
    files = f"{summary.sent_files:,} {'file' if summary.sent_files == 1 else 'files'}"
    parts = [f"{verb} {files} ({size_text(summary.sent_bytes)}) in {seconds:.1f} s"]
    parts += [f"{summary.files - summary.sent_files:,} unchanged"] * (summary.files > summary.sent_files)
    parts += [f"{summary.deleted:,} deleted"] * bool(summary.deleted)
    parts += [f"{summary.kept:,} kept that the source lacks"] * bool(summary.kept)
    print(", ".join(parts))
