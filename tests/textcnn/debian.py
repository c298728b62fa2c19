"""Tagged titles from Debian's index of packages: `python -m tests.textcnn.debian FOLDER`. Needs apt, but no root.

The titles are a package's name, its summary and its source's name; the topic is its section. The labels are its
tags, which are the work of the Debtags contributors.
"""

import getpass
import re
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from pathlib import Path

from tests.jobs import ROOT

TITLES = ROOT / ".tools/titles"
LEAST_USES = 100


def read_index():
    """With lists of its own, since the machine's may be absent or stale, and only root can refresh those."""
    with tempfile.TemporaryDirectory() as work:
        Path(work, "partial").mkdir()
        options = [f"-oDir::State::Lists={work}", f"-oDir::Cache={work}", f"-oAPT::Sandbox::User={getpass.getuser()}"]
        subprocess.run(["apt-get", "-qq", *options, "update"], check=True)
        return subprocess.run(["apt-cache", *options, "dumpavail"], check=True, stdout=subprocess.PIPE).stdout.decode()


def tagged_packages(index):
    for stanza in index.replace("\n ", " ").split("\n\n"):
        if "\nTag: " in stanza:
            yield dict(line.split(": ", 1) for line in stanza.splitlines() if ": " in line)


def tokenise(text):
    return " ".join(re.findall(r"[^\W\d_]+[+#]*|\d+", text.lower()))


def write_titles(folder, index):
    """Holds out a tenth of the sources. The packages of one source are so alike that they must stay on one side."""
    packages = sorted(tagged_packages(index), key=lambda package: package["Package"])
    uses = Counter(tag for package in packages for tag in package["Tag"].replace(",", " ").split())
    parts = {"train.tsv": [], "test.tsv": []}
    for package in packages:
        source = package.get("Source", package["Package"]).split()[0]
        titles = package["Package"], package["Description"], "" if source == package["Package"] else source
        if tags := [tag for tag in package["Tag"].replace(",", " ").split() if uses[tag] >= LEAST_USES]:
            row = "\t".join([*map(tokenise, titles), package["Section"], " ".join(tags)])
            parts["train.tsv" if zlib.crc32(source.encode()) % 10 else "test.tsv"].append(row + "\n")
    if not all(parts.values()):
        sys.exit("error: this machine's apt sources have no tagged packages; they must include Debian's main")
    draft = folder.with_suffix(".draft")
    draft.mkdir(parents=True, exist_ok=True)
    for name, rows in parts.items():
        (draft / name).write_text("".join(rows), "utf-8")
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)


if __name__ == "__main__":
    write_titles(Path(sys.argv[1]), read_index())
