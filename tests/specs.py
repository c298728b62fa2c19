"""Specs that the API server and `paddlecrew run` must judge alike. A bad one comes with the field to blame."""

SECRET = {"secretKeyRef": {"name": "s", "key": "k"}}

BAD = {
    "no command": ({"command": None}, "spec.command"),
    "empty command": ({"command": []}, "spec.command"),
    "blank program": ({"command": [""]}, "spec.command"),
    "command as one string": ({"command": "python train.py"}, "spec.command"),
    "number in args": ({"args": ["--lr", 0.1]}, "spec.args[1]"),
    "misspelt key": ({"trainer": {"replica": 2}}, "spec.trainer.replica"),
    "snake case": ({"volume": {"claim_name": "a"}}, "spec.volume.claim_name"),
    "no replicas": ({"trainer": {"replicas": 0}}, "spec.trainer.replicas"),
    "replicas as text": ({"trainer": {"replicas": "2"}}, "spec.trainer.replicas"),
    "negative gpu": ({"trainer": {"gpu": -1}}, "spec.trainer.gpu"),
    "half a gpu": ({"trainer": {"gpu": 0.5}}, "spec.trainer.gpu"),
    "uneven processes": ({"trainer": {"gpu": 4, "processes": 3}}, "spec.trainer.processes"),
    "too many ranks": ({"trainer": {"replicas": 1000, "gpu": 8}}, "spec.trainer.replicas"),
    "minimum above replicas": ({"trainer": {"replicas": 2, "minReplicas": 3}}, "spec.trainer.minReplicas"),
    "cpu in words": ({"trainer": {"cpu": "four"}}, "spec.trainer.cpu"),
    "negative cpu": ({"trainer": {"cpu": -1}}, "spec.trainer.cpu"),
    "cpu as a truth": ({"trainer": {"cpu": True}}, "spec.trainer.cpu"),
    "cpu as a list": ({"trainer": {"cpu": [1]}}, "spec.trainer.cpu"),
    "memory in GB": ({"pserver": {"memory": "10GB"}}, "spec.pserver.memory"),
    "memory in millibytes": ({"trainer": {"memory": "512m"}}, "spec.trainer.memory"),
    "memory without a unit": ({"trainer": {"memory": 16}}, "spec.trainer.memory"),
    "gpu resource without a vendor": ({"trainer": {"gpuResource": "cpu"}}, "spec.trainer.gpuResource"),
    "unknown framework": ({"framework": "caffe"}, "spec.framework"),
    "pservers for pytorch": ({"framework": "pytorch", "pserver": {}}, "spec.pserver"),
    "no passes": ({"passes": 0}, "spec.passes"),
    "prepare without a command": ({"prepare": {}}, "spec.prepare.command"),
    "relative mount": ({"volume": {"mountPath": "data"}}, "spec.volume.mountPath"),
    "output above the volume": ({"volume": {"output": "a/../../b"}}, "spec.volume.output"),
    "absolute requirement": ({"volume": {"require": ["ok", "/data/x"]}}, "spec.volume.require[1]"),
    "claim in capitals": ({"volume": {"claimName": "Data"}}, "spec.volume.claimName"),
    "dataset over the volume": (
        {"volume": {}, "datasets": [{"claimName": "a", "mountPath": "/data"}]},
        "spec.datasets",
    ),
    "dataset over it, with a slash": (
        {"volume": {}, "datasets": [{"claimName": "a", "mountPath": "/data/"}]},
        "spec.datasets",
    ),
    "cpu beyond reason": ({"trainer": {"cpu": 1e30}}, "spec.trainer.cpu"),
    "datasets in one place": ({"datasets": [{"claimName": name, "mountPath": "/a"} for name in "ab"]}, "spec.datasets"),
    "number in env": ({"env": [{"name": "LR", "value": 0.2}]}, "spec.env[0].value"),
    "two values": ({"env": [{"name": "A", "value": "a", "valueFrom": SECRET}]}, "spec.env[0].valueFrom"),
    "no source": ({"env": [{"name": "A", "valueFrom": {}}]}, "spec.env[0].valueFrom"),
    "our own variable": ({"env": [{"name": "RANK_ID", "value": "0"}]}, "spec.env[0].name"),
    "empty envFrom": ({"envFrom": [{}]}, "spec.envFrom[0]"),
    "template without spec": ({"template": {"tolerations": []}}, "spec.template.tolerations"),
    "negative restarts": ({"recovery": {"maxRestarts": -1}}, "spec.recovery.maxRestarts"),
}

GOOD = {
    "only a command": {},
    "another framework": {"framework": "mindspore"},
    "whole cores": {"trainer": {"cpu": 4, "memory": "10Gi"}},
    "half a core": {"trainer": {"cpu": 0.5, "memory": "1.5G"}},
    "millicores": {"trainer": {"cpu": "500m", "memory": 1073741824}},
    "quoted cores": {"trainer": {"cpu": "0.5"}},
    "shared devices": {"trainer": {"gpu": 2, "processes": 4}},
    "most ranks": {"trainer": {"replicas": 512, "gpu": 8}},
    "dots in a name": {"volume": {"output": "a..b/..c"}},
    "a null field": {"pserver": None},
    "a secret": {"env": [{"name": "A", "valueFrom": SECRET}], "envFrom": [{"secretRef": {"name": "s"}}]},
}

BAD_NAMES = ["a" * 64, "with.dot", "Capital", "under_score"]
