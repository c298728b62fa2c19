"""Tries on the claim what jobs ask of a volume, from two nodes if it is for many."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from paddlecrew.client.errors import NotFoundError, PaddlecrewError
from paddlecrew.kube.api import Json, path_of
from paddlecrew.kube.connection import Connection
from paddlecrew.names import DEFAULT_CLAIM
from paddlecrew.staging.pod.claim import Claim
from paddlecrew.staging.pod.manifest import ROOT, Mount, is_shared

from .findings import Finding
from .trial_pods import NoPodError, TrialError, Trials, keeps_failing, pod_for, running, trials_in

# NFS and SMB may answer from a cache for a minute.
_CACHE_SECONDS = 65
_ANOTHER = "use a claim of another storage class, such as NFS, CephFS or Lustre"


class _Ability(NamedTuple):
    # A function of in_pod.py.
    trial: str
    words: str
    # What its lack costs. Empty if jobs cannot do without it.
    cost: str = ""


_ABILITIES = (
    _Ability("replace_file", "rename a file over another"),
    _Ability("rename_folder", "rename a folder"),
    _Ability("remove_folder", "remove a folder"),
    _Ability("create_exclusively", "create a file or a folder only if there is none"),
    _Ability("change_file", "append to a file and write inside it"),
    _Ability("sync", "fsync a file"),
    _Ability("replace_at_once", "replace a file in one step", "a kill at that instant loses the old version too"),
    _Ability("touch", "renew a file's time", "a recipe that runs may be taken for dead where locks do not show it"),
    _Ability("map_file", "map a file into memory", "the recipes ssd and textcnn fail, as do compiled requirements"),
    _Ability(
        "link_symbolically", "make symbolic links", "the output folder has no links to results in the working folder"
    ),
    _Ability("link", "make hard links", "a file that a torn save overwrote cannot be put back"),
)


def check_volume(connection: Connection, chart: Json, name: str, timeout: float) -> Iterator[Finding]:
    try:
        stored = connection.request("GET", path_of("persistentvolumeclaims", connection.namespace, name))
    except NotFoundError:
        fix = "paddlecrew data init" + ("" if name == DEFAULT_CLAIM else f" --claim {name}")
        yield Finding("volume", "failed", f"there is no claim {name}, which code, data and checkpoints need", fix)
        return
    claim = Claim(connection, name)
    # A provisioner may take minutes, so only its refusal ends the wait early.
    if why := claim.why_unbound(2) and claim.why_unbound(0 if claim.trouble() else timeout):
        yield Finding("volume", "failed", f"the claim {name} has no volume: {why}", "see `kubectl get storageclass`")
        return
    mode = claim.access_mode()
    if mode == "ReadOnlyMany":
        yield Finding("volume", "failed", f"the claim {name} is {mode}", "jobs can use it only in spec.datasets")
        return
    size = stored["status"].get("capacity", stored["spec"]["resources"]["requests"])["storage"]
    holder = None if is_shared(mode) else next((pod for pod in claim.users() if pod["spec"].get("nodeName")), None)
    mount, folder = Mount(name, mode, True, holder), f"{ROOT}/.doctor-{secrets.token_hex(8)}"
    try:
        with (
            running(connection, pod_for(chart, mount), timeout) as pod,
            trials_in(connection, pod) as here,
            in_new_folder(here, folder),
        ):
            findings = on_one_node(here, f"the claim {name} ({size})")
            yield from findings
            if not is_shared(mode):
                fix = "jobs that span nodes need ReadWriteMany"
                yield Finding("sharing", "warning", f"the claim {name} mounts on one node at a time", fix)
            elif all(each.verdict != "failed" for each in findings):
                other = pod_for(chart, mount, not_on=pod["spec"]["nodeName"])
                yield _from_another_node(connection, other, here, folder, timeout)
    except NoPodError as error:
        if trouble := claim.trouble():
            raise PaddlecrewError(trouble) from None
        yield Finding("volume", "unknown", f"not checked, as {error}")


@contextmanager
def in_new_folder(here: Trials, folder: str) -> Iterator[None]:
    try:
        here("enter", folder, True)
    except TrialError as error:
        advice = "the chart's jobs.runAsUser or jobs.runAsGroup must be able to write there"
        raise PaddlecrewError(f"could not make a folder on the claim: {error}; {advice}") from None
    try:
        yield
    finally:
        here("clear")


def on_one_node(here: Trials, subject: str) -> list[Finding]:
    findings = []
    for ability in _ABILITIES:
        text = f"{subject} cannot {ability.words}"
        try:
            if here(ability.trial):
                continue
        except TrialError as error:
            text += f" ({error})"
        if ability.cost:
            findings.append(Finding("volume", "warning", f"{text}, so {ability.cost}"))
        else:
            findings.append(Finding("volume", "failed", f"{text}, which jobs need", _ANOTHER))
    return findings or [Finding("volume", "ok", f"{subject} mounts, and can do all that jobs ask of a volume")]


def _from_another_node(connection: Connection, pod: Json, here: Trials, folder: str, timeout: float) -> Finding:
    try:
        with running(connection, pod, timeout) as started, trials_in(connection, started) as there:
            return across_nodes(here, there, folder, min(timeout, _CACHE_SECONDS))
    except NoPodError as error:
        return Finding("sharing", "unknown", f"not checked from a second node, as {error}")
    except PaddlecrewError as error:
        return Finding("sharing", "failed", f"on a second node: {error}")


def across_nodes(here: Trials, there: Trials, folder: str, seconds: float) -> Finding:
    """`here` is in the folder already."""

    def arrives(writer: Trials, reader: Trials, text: str) -> bool:
        writer("write", "shared", text)
        return not keeps_failing(lambda: reader("read", "shared") == text, seconds)

    unseen = Finding("sharing", "failed", f"one node did not see in {seconds:g} s what another wrote", _ANOTHER)
    if keeps_failing(lambda: there("enter", folder, False) is None, seconds):
        return unseen
    try:
        if not (arrives(here, there, "there") and arrives(there, here, "and back")):
            return unseen
        if not here("create", "first") or there("create", "first"):
            return Finding("sharing", "failed", "two nodes can both be the first to create a file", _ANOTHER)
        text = "two nodes see each other's files"
        with suppress(TrialError):
            if here("lock", "lock") and not there("lock", "lock"):
                return Finding("sharing", "ok", f"{text} and locks")
        return Finding(
            "sharing", "warning", f"{text} but not locks, which jobs do without, though your own programs may not"
        )
    finally:
        # NFS keeps a removed file that is open, and with it the folder.
        there("clear")
