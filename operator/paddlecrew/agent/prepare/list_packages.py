"""Run by the ranks' Python, with its site folders: prints what it has."""

import contextlib
import hashlib
import json
import os
import platform
import sys
from importlib import metadata


def main() -> None:
    digest = hashlib.sha256(ascii([sys.version, sys.executable, platform.machine(), platform.libc_ver()]).encode())
    # What is built from source links against the system's libraries.
    for name in ("/etc/os-release", "/var/lib/dpkg/status"):
        with contextlib.suppress(OSError), open(name, "rb") as file:
            digest.update(file.read())
    versions, contents = {}, []
    for each in reversed(list(metadata.distributions())):
        with contextlib.suppress(Exception):
            fields = each.metadata
            versions[fields["Name"].lower()] = fields["Version"]
            contents.append([fields["Name"].lower(), fields["Version"], each.read_text("RECORD") or ""])
    digest.update(ascii([sorted(contents), sorted(versions.items())]).encode())
    found = {"python": sys.executable, "prefix": sys.prefix, "stdlib": os.path.dirname(os.__file__), "path": sys.path}
    print("\n" + json.dumps({**found, "versions": versions, "digest": digest.hexdigest()}))


if __name__ == "__main__":
    main()
