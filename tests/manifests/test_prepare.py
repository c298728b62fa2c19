import base64
import io
import zipfile

import pytest

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import SpecError
from paddlecrew.manifests.pods import ClusterDefaults, config_map_of, role_template
from tests.jobs import job


def render(**spec):
    parsed = TrainingJob.model_validate(job(**spec))
    defaults = ClusterDefaults(cpu_image="cpu", gpu_image="gpu")
    templates = {role: role_template(parsed, role, defaults) for role in parsed.spec.roles()}
    return templates, config_map_of(parsed, templates)


def test_the_pod_that_installs_has_the_trainers_image_and_nodes_but_no_devices():
    main = {"name": "main", "image": "mine", "resources": {"limits": {"rdma/hca": 1}}}
    template = {"spec": {"nodeSelector": {"arch": "arm"}, "containers": [main, {"name": "board", "image": "board"}]}}
    trainer = {"gpu": 8, "cpu": "500m", "memory": "1Ti", "template": template}
    pod = render(pip=["a"], volume={}, trainer=trainer)[0]["prepare"]["spec"]
    (container,) = pod["containers"] + pod["initContainers"]
    assert (container["image"], pod["nodeSelector"]["arch"]) == ("mine", "arm")
    assert container["resources"]["limits"] == {"cpu": "500m", "memory": "8Gi"}


def test_requirements_need_a_volume_and_the_trainers_image():
    with pytest.raises(SpecError, match=r"spec.pip: .* add `volume: \{\}`"):
        render(pip=["a"])
    prepare = {"command": ["make"], "template": {"spec": {"containers": [{"name": "main", "image": "git"}]}}}
    with pytest.raises(SpecError, match="needs their image, not git"):
        render(requirements="requirements.txt", volume={}, prepare=prepare)


@pytest.mark.parametrize(("spec", "sent"), [({"pip": ["a"], "volume": {}}, True), ({}, False)])
def test_only_a_job_that_needs_the_installer_carries_it(spec, sent):
    archive = base64.b64decode(render(**spec)[1]["binaryData"]["agent.pyz"])
    assert ("paddlecrew/agent/prepare/main.py" in zipfile.ZipFile(io.BytesIO(archive)).namelist()) == sent


def test_jobs_share_one_copy_of_the_agent():
    first, second = (render(image=image)[1]["binaryData"]["agent.pyz"] for image in "ab")
    assert first is second
