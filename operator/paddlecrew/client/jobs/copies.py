"""An import or an export is a job, so it outlives the terminal, restarts, and says why it has failed."""

from contextlib import suppress
from hashlib import sha256
from itertools import count

from paddlecrew.client.errors import ConflictError
from paddlecrew.manifests.labels import MAIN
from paddlecrew.staging.object_stores.addresses import check_url
from paddlecrew.staging.transfer.paths import clean

from .resource import Jobs, StoredJob
from .validation import Draft

_LABEL = "paddlecrew.io/copy"
_RESOURCES = {"requests": {"cpu": "500m", "memory": "512Mi"}, "limits": {"cpu": "2", "memory": "2Gi"}}
_KEPT_SECONDS = 24 * 3600


def start_copy(jobs: Jobs, exports: bool, url: str, path: str, secret: str | None, claim: str) -> StoredJob:
    """Returns the job that is making the same copy already, if there is one."""
    check_url(url)
    kind, path = "export" if exports else "import", clean(path)
    digest = sha256(repr((exports, url, path, secret, claim)).encode()).hexdigest()[:10]
    earlier = jobs.find(f"{_LABEL}={digest}")
    if running := next((each for each in earlier if not each.status.finished), None):
        return running
    # Two commands that start together choose the same name, and so the same job.
    taken = {each.metadata.name for each in earlier}
    name = next(each for each in (f"{kind}-{digest[:8]}-{number}" for number in count(1)) if each not in taken)
    ends = [url.replace("$", "$$"), f"$(DATA_DIR)/{path.replace('$', '$$')}"]
    spec = {
        "command": ["paddlecrew-copy", *(reversed(ends) if exports else ends)],
        "envFrom": [{"secretRef": {"name": secret}}] if secret else None,
        "env": [{"name": "PADDLECREW_PROBE", "value": "0"}, {"name": "PADDLECREW_STANDBY", "value": "0"}],
        "trainer": {"template": {"spec": {"containers": [{"name": MAIN, "resources": _RESOURCES}]}}},
        "volume": {"claimName": claim, "output": f".paddlecrew/copies/{kind}-{digest}"}
        | ({"require": [path]} if exports and path else {}),
        "ttlSecondsAfterFinished": _KEPT_SECONDS,
    }
    metadata = {"name": name, "labels": {_LABEL: digest}}
    document = Draft({"metadata": metadata, "spec": spec}).document
    with suppress(ConflictError):
        return jobs.create(document)
    return jobs.get(name)
