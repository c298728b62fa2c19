"""What can be done to a stored job: change its fields, and go on from where it ended."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from paddlecrew.api.spec import LIVE_FIELDS
from paddlecrew.client.data import Progress
from paddlecrew.client.errors import ConflictError, InvalidError
from paddlecrew.kube.api import Json
from paddlecrew.names import FIRST_UID_NOTE, SOURCE_NOTE

from .output_folder import refuse_output_conflict
from .overrides import Changes, changed
from .resource import Jobs, StoredJob, parse_job
from .submit import submit, with_working_folder
from .validation import LONGEST_NAME, checking_changes, own_metadata

_WHAT_MAY_CHANGE = f"These may change while a job runs: {', '.join(LIVE_FIELDS)}, metadata.labels, metadata.annotations"
_AFTER_THE_END = re.compile(r"metadata\.|(spec\.)?ttlSecondsAfterFinished$")
_FIXED_FIELD = re.compile(r'(spec\.[\w.]+): Invalid value: (?:"object": )?can change only while the job is suspended')


def update(jobs: Jobs, name: str, changes: Changes) -> StoredJob:
    if not changes:
        raise InvalidError(f"say what to change, as in --set recovery.maxRestarts=10. {_WHAT_MAY_CHANGE}")
    stored = jobs.get(name)
    if stored.status.finished and not all(map(_AFTER_THE_END.match, changes)):
        raise ConflictError(f"the job {name} has {stored.status.phase.lower()}; `paddlecrew retry {name}` continues it")
    wanted = changed(stored.document, changes)
    with _naming_live_fields(name), checking_changes(stored.document, wanted):
        # A default folder is the job's own, which spares the resuming of a sweep a list of all jobs for each.
        after = parse_job(wanted)
        if after.spec.volume and after.spec.volume.output and stored.spec.suspend and not after.spec.suspend:
            refuse_output_conflict(jobs, after, count_suspended=False)
        return jobs.patch(stored, _merge_patch(stored.document, wanted))


@contextmanager
def _naming_live_fields(name: str) -> Iterator[None]:
    """The cluster is the judge, since it knows the defaults and may be of another version."""
    try:
        yield
    except InvalidError as error:
        if not (fixed := _FIXED_FIELD.findall(str(error))):
            raise
        raise InvalidError(
            f"{', '.join(fixed)}: can change only while the job is suspended. Run `paddlecrew suspend {name}`, "
            f"and then `paddlecrew resume {name} --set ...`. {_WHAT_MAY_CHANGE}"
        ) from None


def retry(
    jobs: Jobs, name: str, changes: Changes, new_name: str | None, code: Path | None, progress: Progress | None
) -> StoredJob:
    """Creates a job that has the old one's spec and output folder."""
    old = jobs.get(name)
    if not old.status.finished:
        if old.spec.suspend:
            raise ConflictError(f"the job {name} is suspended; `paddlecrew resume {name} --set ...` continues it")
        advice = f"wait for it, or run `paddlecrew suspend {name}` and then `paddlecrew resume {name} --set ...`"
        raise ConflictError(f"the job {name} has not ended; {advice}")
    own = own_metadata(old.document["metadata"])
    metadata = {key: value for key, value in own.items() if key in ("labels", "annotations")}
    same = {"apiVersion": old.api_version, "kind": old.kind, "metadata": metadata, "spec": old.document["spec"]}
    first_uid = metadata.get("annotations", {}).get(FIRST_UID_NOTE, old.metadata.uid)
    ours = {
        "metadata.name": new_name or _next_name(name, {each.metadata.name for each in jobs.find()}),
        "metadata.annotations.paddlecrew.io/continues": name,
        f"metadata.annotations.{FIRST_UID_NOTE}": first_uid,
        "volume.output": old.output_dir,
        "suspend": False,
    }
    if code:
        metadata.get("annotations", {}).pop(SOURCE_NOTE, None)
    document = changed(changed(same, ours), changes)
    with checking_changes(old.document, document):
        if document["metadata"].get("namespace", jobs.namespace) != jobs.namespace:
            raise InvalidError("metadata.namespace: a retry stays with the volume that holds its checkpoint")
        return submit(jobs, with_working_folder(document) if code else document, code, progress)


def _next_name(name: str, taken: set[str]) -> str:
    """Two retries at once choose the same name, so that exactly one of them is created."""
    retried = re.fullmatch(r"(.+)-retry-(\d+)", name)
    stem, number = (retried[1], int(retried[2])) if retried else (name, 0)
    while True:
        number += 1
        suffix = f"-retry-{number}"
        if (candidate := stem[: LONGEST_NAME - len(suffix)].rstrip("-") + suffix) not in taken:
            return candidate


def _merge_patch(old: Json, new: Json) -> Json:
    patch: dict[str, Any] = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if value != old.get(key):
            nested = isinstance(value, dict) and isinstance(old.get(key), dict)
            patch[key] = _merge_patch(old[key], value) if nested else value
    return patch
