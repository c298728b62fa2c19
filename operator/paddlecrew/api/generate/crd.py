"""Prints the CustomResourceDefinition. `make crds` stores it."""

import copy
import json

import yaml

from ..job import GROUP, KIND, PLURAL, VERSION
from ..model import Json, Rule
from ..schema import job_schema
from ..spec import BARE_SECTION, LIVE_FIELDS, SWITCHING_SECTIONS

_COLUMNS = [
    {"name": "Phase", "type": "string", "jsonPath": ".status.phase"},
    {"name": "Ranks", "type": "string", "jsonPath": ".status.ranks.summary"},
    {"name": "Progress", "type": "string", "jsonPath": ".status.progress.summary"},
    {"name": "Restarts", "type": "integer", "jsonPath": ".status.restarts"},
    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    {"name": "Message", "type": "string", "jsonPath": ".status.message", "priority": 1},
]


# Without a status, health checks would call a job well that no operator has seen.
_FIRST_STATUS = {
    "observedGeneration": 0,
    "phase": "Pending",
    "reason": "NotTakenUp",
    "message": "No operator has taken the job up yet; if that lasts, run paddlecrew doctor.",
}


def _freeze(spec: Json) -> None:
    """Adds a rule for each fixed field. They sit on the spec, as only a parent sees a field come or go."""
    fields = dict(spec["properties"])
    fields |= {f"trainer.{name}": field for name, field in fields.pop("trainer")["properties"].items()}
    for path, field in fields.items():
        if path in LIVE_FIELDS:
            continue
        new, old = f"self.{path}", f"oldSelf.{path}"
        if "type" not in field:
            # CEL's type checker does not know a quantity, which has no type, but its evaluator does.
            new, old = (f"dyn({root}.trainer).{path.removeprefix('trainer.')}" for root in ("self", "oldSelf"))
        unchanged = f"(has({new}) ? has({old}) && {new} == {old} : !has({old}))"
        message = "can change only while the job is suspended; run `paddlecrew suspend` first, or make a new job"
        Rule(f"oldSelf.suspend || {unchanged}", message, path).add_to(spec)


def _refuse_bare_sections(spec: Json) -> None:
    """A null that is not allowed is dropped before any rule runs. One that is allowed shows only among the keys."""
    for name in SWITCHING_SECTIONS:
        spec["properties"][name]["nullable"] = True
        Rule(f"has(self.{name}) || !dyn(self).exists(key, key == '{name}')", BARE_SECTION, name).add_to(spec)


def crd_text() -> str:
    schema = copy.deepcopy(job_schema())
    _freeze(schema["properties"]["spec"])
    _refuse_bare_sections(schema["properties"]["spec"])
    schema["properties"]["status"]["default"] = _FIRST_STATUS
    scale = {"specReplicasPath": ".spec.trainer.replicas", "statusReplicasPath": ".status.replicas"}
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}, "scale": scale},
        "additionalPrinterColumns": _COLUMNS,
        "schema": {"openAPIV3Schema": schema},
    }
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{PLURAL}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": KIND, "plural": PLURAL, "singular": KIND.lower(), "shortNames": ["tj"]},
            "versions": [version],
        },
    }
    # Through JSON, so that parts which occur twice are written out and not as aliases.
    text = yaml.safe_dump(json.loads(json.dumps(crd)), sort_keys=False, width=120)
    return f"# Generated from operator/paddlecrew/api by `make crds`.\n{text}"


if __name__ == "__main__":
    print(crd_text(), end="")
