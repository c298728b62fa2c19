import json

import pytest

from tests.schedulers.outside import check_gangs, install_crds, path_in


@pytest.fixture(scope="module", autouse=True)
def coscheduling(cluster, daemons):
    install_crds(cluster, path_in("COSCHEDULING_CRDS"))
    plugins = {
        "multiPoint": {"enabled": [{"name": "Coscheduling"}]},
        "queueSort": {"enabled": [{"name": "Coscheduling"}], "disabled": [{"name": "*"}]},
    }
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": False},
        "clientConnection": {"kubeconfig": str(cluster.kubeconfig)},
        "profiles": [{"schedulerName": "scheduler-plugins-scheduler", "plugins": plugins}],
    }
    (cluster.folder / "coscheduling.json").write_text(json.dumps(config))
    options = [f"--config={cluster.folder / 'coscheduling.json'}", "--secure-port=0"]
    daemons.start("coscheduling", [str(path_in("COSCHEDULING")), *options])


def test_coscheduling_places_all_pods_of_a_job_or_none(here, cluster):
    check_gangs(here, cluster.create_claim(here.name), {"gang": "coscheduling"})
