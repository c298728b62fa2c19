"""Reads which devices Ascend's device plugin gave a pod. It annotates the pod some seconds after that."""

from pydantic import BaseModel, Field, ValidationError

from paddlecrew.api.model import Json
from paddlecrew.coordinator.types import Npus
from paddlecrew.protocol.messages import Diagnosis

ANNOTATION = "ascend.kubectl.kubernetes.io/ascend-910-configuration"
_RESOURCE = "huawei.com/Ascend910"
_HINT = "check the plugin, or set RANK_TABLE_FILE to a table of your own, or to nothing for the dynamic cluster"


class _Device(BaseModel):
    device_id: str = Field(pattern=r"^[0-9]{1,4}$")
    device_ip: str = Field(max_length=64)


class _Annotation(BaseModel):
    server_id: str = Field(min_length=1, max_length=256)
    devices: list[_Device]


def npus_of(pod: Json, main: Json) -> Npus | Diagnosis | None:
    """`main` is the pod's container of that name."""
    wanted = int(main.get("resources", {}).get("limits", {}).get(_RESOURCE, 0))
    if not wanted:
        return None
    text = pod["metadata"].get("annotations", {}).get(ANNOTATION)
    if text is None:
        return Diagnosis(
            "RankTablePending", f"waits for the device plugin's annotation {ANNOTATION}; if it stays away, {_HINT}"
        )
    try:
        told = _Annotation.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        flaw = " ".join([*map(str, first["loc"]), first["msg"]])
    else:
        if len(told.devices) == wanted:
            devices = sorted(told.devices, key=lambda device: int(device.device_id))
            return Npus(told.server_id, tuple((device.device_id, device.device_ip) for device in devices))
        flaw = f"it lists {len(told.devices)} devices, not {wanted}"
    return Diagnosis("RankTablePending", f"has an annotation {ANNOTATION} that is of no use ({flaw}); {_HINT}")
