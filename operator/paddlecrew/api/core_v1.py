"""The parts of a spec that have the shape of Kubernetes' own types."""

from typing import Annotated

from pydantic import Field

from .model import FreeForm, Rule, SpecModel
from .values import ObjectName, Text

SET_FOR_EACH_RANK = (
    "RANK_ID",
    "RANK_SIZE",
    "DEVICE_ID",
    "DATA_DIR",
    "OUTPUT_DIR",
    "LOG_DIR",
    "PADDLECREW_ATTEMPT",
    "PADDLECREW_PROGRESS",
)


def _exactly_one_of(*fields: str) -> Rule:
    count = " + ".join(f"(has(self.{field}) ? 1 : 0)" for field in fields)
    return Rule(f"{count} == 1", f"needs exactly one of {', '.join(fields)}")


class SecretName(SpecModel):
    name: ObjectName
    """The name of a Secret in the job's namespace."""


class ObjectSource(SpecModel):
    name: ObjectName
    """The name of the object, in the job's namespace."""
    optional: bool | None = None
    """Whether the job may start without it."""


class KeySource(ObjectSource):
    key: str
    """The key to read."""


class FieldSource(SpecModel):
    field_path: str
    """The field of the pod, such as spec.nodeName."""
    api_version: str | None = None
    """The version that fieldPath is written for: v1."""


class ResourceSource(SpecModel):
    resource: str
    """The request or limit, such as limits.memory."""
    container_name: str | None = None
    """The container that has it. Default: main."""
    divisor: str | None = None
    """The unit of the value, such as 1Mi."""


class ValueSource(SpecModel):
    checks = (_exactly_one_of("secretKeyRef", "configMapKeyRef", "fieldRef", "resourceFieldRef"),)

    secret_key_ref: KeySource | None = None
    """A key of a Secret."""
    config_map_key_ref: KeySource | None = None
    """A key of a ConfigMap."""
    field_ref: FieldSource | None = None
    """A field of the pod."""
    resource_field_ref: ResourceSource | None = None
    """A request or limit of a container."""


class EnvVar(SpecModel):
    checks = (Rule("!has(self.value) || !has(self.valueFrom)", "cannot be combined with value", "valueFrom"),)

    name: Annotated[
        str,
        Field(max_length=256, pattern="^[ -<>-~]+$"),
        Rule(f"!(self in {list(SET_FOR_EACH_RANK)})", "is set by paddlecrew for each rank; choose another name"),
    ]
    """The variable's name."""
    value: Text | None = None
    """Its value. As in a container, $(NAME) refers to an earlier variable, DATA_DIR and OUTPUT_DIR among them."""
    value_from: ValueSource | None = None
    """Where to read its value."""


class EnvSource(SpecModel):
    checks = (_exactly_one_of("secretRef", "configMapRef"),)

    secret_ref: ObjectSource | None = None
    """A Secret whose keys all become variables."""
    config_map_ref: ObjectSource | None = None
    """A ConfigMap whose keys all become variables."""
    prefix: str | None = None
    """Text to put before each name."""


class PodMetadata(SpecModel):
    labels: dict[str, str] | None = None
    """More labels for the pods."""
    annotations: dict[str, str] | None = None
    """Annotations for the pods."""


class PodTemplate(SpecModel):
    metadata: PodMetadata | None = None
    """Labels and annotations."""
    spec: FreeForm | None = None
    """Any part of a pod's spec. The ranks run in the container named main; other containers become sidecars."""
