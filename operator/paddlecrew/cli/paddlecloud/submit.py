"""submit: the old flags as a TrainingJob."""

import json
import os
import posixpath
import tempfile
import time
from pathlib import Path
from typing import Any

from paddlecrew.cli.display.printing import note
from paddlecrew.cli.display.progress_bar import progress_bar
from paddlecrew.client.client import Client
from paddlecrew.client.code.selection import code_files
from paddlecrew.client.data import Data
from paddlecrew.client.errors import ConflictError, InvalidError, NotFoundError
from paddlecrew.kube.api import Json

from .jobs import was_killed
from .pfs import ROOT, home, is_pfs, on_volume

_ADVICE = (
    "pservers run the -entry too, with TRAINING_ROLE=PSERVER. If it starts no server then, "
    "submit without pservers: leave out -pservers and, with more than one trainer, add -collective"
)
# What is known only when the ranks start. The entry follows on a line of its own, as it was written.
_PRELUDE = """\
export TRAINERS="$RANK_SIZE" PADDLE_INIT_NUM_GRADIENT_SERVERS="$RANK_SIZE" PADDLE_INIT_TRAINER_ID="$RANK_ID"
export PADDLE_INIT_PSERVERS="$(IFS=,; set -- $PADDLE_PSERVERS_IP_PORT_LIST; for a; do printf %s "$s${a%:*}"; s=,; done)"
export PADDLE_INIT_PORT="$(a=${PADDLE_PSERVERS_IP_PORT_LIST:-:7164}; a=${a%%,*}; echo "${a##*:}")"
"""
_IN_IMAGE = 'cd "$TRAINER_PACKAGE" || exit; export PYTHONPATH="$PYTHONPATH:$TRAINER_PACKAGE"\n'


def submit(client: Client, flags: dict[str, Any], package: str) -> None:
    name, local = flags["jobname"], os.path.isdir(package)
    if not local and not package.startswith("/"):
        raise InvalidError(f"{package}: is no folder here, nor an absolute path on {ROOT} or in the image")
    folder = f"{home(flags['entry'])}/jobs/{name}" if local else package
    document = client.draft(job_of(flags, folder))
    files = code_files(Path(package), gitignore=False) if local else []
    _free_name(client, name)
    if local:
        with client.data() as data, progress_bar() as progress:
            _replace_package(data, data.snapshot(package, files, progress=progress), files, on_volume(folder))
    client.submit(document)
    print(f"{name} submitted.")


def _replace_package(data: Data, snapshot: str, files: list[str], folder: str) -> None:
    """The files of an earlier package go. What its job wrote among them, or over them, is kept: it may be a model."""
    record = f"{posixpath.dirname(folder)}/.{posixpath.basename(folder)}.json"
    if data.exists(folder):
        earlier = json.loads(data.read(record)) if data.exists(record) else {}
        incoming, aside = set(files), f"{folder}.replaced/{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        found = _stamps(data, folder, earlier.keys() | incoming)
        written = {name for name, stamp in found.items() if stamp != earlier.get(name)}
        if at_risk := sorted(written & incoming):
            for name in at_risk:
                data.cp(f"{folder}/{name}", f"{aside}/{name}")
            more = f" and {len(at_risk) - 1} more" if at_risk[1:] else ""
            note(f"moved {at_risk[0]}{more}, which no earlier package had in that form, to {ROOT}/{aside}")
        for name in found.keys() - written - incoming:
            data.rm(f"{folder}/{name}")
    data.cp(snapshot, folder)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "files").write_text(json.dumps(_stamps(data, folder, set(files))))
        data.put(Path(scratch, "files"), record)


def _stamps(data: Data, folder: str, names: set[str]) -> dict[str, list[float]]:
    entries = data.ls(folder, recursive=True) if names else []
    return {entry.path: [entry.size, entry.modified] for entry in entries if entry.path in names}


def job_of(flags: dict[str, Any], package: str) -> Json:
    if not flags["entry"].strip():
        raise InvalidError("-entry is needed: the `paddle train` that ran a -topology is no part of today's Paddle")
    trainers = flags["max_instance"] or flags["parallelism"]
    pservers = _pservers(flags, trainers)
    variables = {
        "PADDLE_JOB_NAME": flags["jobname"],
        "PSERVERS": pservers,
        "ENTRY": flags["entry"],
        "TOPOLOGY": flags["topology"],
        "TRAINER_PACKAGE": package,
        "PADDLE_INIT_TRAINER_COUNT": flags["gpu"] or flags["cpu"],
        "PADDLE_INIT_NUM_PASSES": flags["passes"],
        "PADDLE_INIT_USE_GPU": int(flags["gpu"] > 0),
    } | ({"PADDLECREW_PSERVER_ADVICE": _ADVICE} if pservers else {})
    script = _PRELUDE + ("" if is_pfs(package) else _IN_IMAGE) + flags["entry"]
    trainer = {name: flags[name] for name in ("cpu", "gpu", "memory")}
    spec = {
        "image": flags["image"] or None,
        "imagePullSecrets": [{"name": flags["registry"]}] if flags["registry"] else None,
        "command": ["sh", "-c", _literal(script)],
        "env": [{"name": name, "value": _literal(str(value))} for name, value in variables.items()],
        "passes": flags["passes"],
        "trainer": trainer | {"replicas": trainers, "minReplicas": flags["min_instance"] or None, "processes": 1},
        "pserver": {"replicas": pservers, "cpu": flags["pscpu"], "memory": flags["psmemory"]} if pservers else None,
        "volume": {"mountPath": ROOT, "workingDir": on_volume(package) if is_pfs(package) else None},
        # An old entry seldom resumes, so a restart would train from the beginning.
        "recovery": None if flags["faulttolerant"] else {"maxRestarts": 0},
    }
    return {"metadata": {"name": flags["jobname"]}, "spec": spec}


def _pservers(flags: dict[str, Any], trainers: int) -> int:
    if flags["collective"] and flags["pservers"] is not None:
        raise InvalidError("-collective means no pservers; leave out -pservers")
    if flags["collective"] or (flags["pservers"] is None and trainers == 1):
        return 0
    return int(flags["pservers"] or trainers)


def _literal(text: str) -> str:
    return text.replace("$", "$$")


def _free_name(client: Client, name: str) -> None:
    """Before the upload, which would change the code of a job of that name."""
    try:
        old = client.get(name)
    except NotFoundError:
        return
    if not was_killed(old):
        raise ConflictError(f"there is a job {name} already; choose another -jobname, or: paddlecloud kill -rm {name}")
    if not old.status.finished:
        client.wait(old, timeout=120, until="Suspended")
    client.delete(old)
