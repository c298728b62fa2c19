import json

import pytest

from tests.schedulers.outside import check_gangs, install_crds, path_in


@pytest.fixture(scope="module", autouse=True)
def volcano(cluster, daemons):
    install_crds(cluster, path_in("VOLCANO_CRDS"))
    queue = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "research"}}
    cluster.kubectl("apply", "-f", "-", input=json.dumps(queue | {"spec": {"weight": 1}}))
    options = [f"--kubeconfig={cluster.kubeconfig}", "--leader-elect=false", "--listen-address=127.0.0.1:0"]
    daemons.start("volcano", [str(path_in("VOLCANO")), *options])


def test_volcano_places_all_pods_of_a_job_or_none(here, cluster):
    check_gangs(here, cluster.create_claim(here.name), {"gang": "volcano", "queue": "research"})
