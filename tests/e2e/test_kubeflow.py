from pathlib import Path

from tests.cli.shell import paddlecrew

PYTORCH_JOB = """
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: moved}
spec:
  pytorchReplicaSpecs:
    Master: &role
      template:
        spec:
          initContainers:
            - name: fetch
              image: IMAGE
              command: [sh, -c, echo fetched > /work/input]
              volumeMounts: [{name: work, mountPath: /work}]
          containers:
            - name: pytorch
              image: IMAGE
              command: [sh, -c]
              args: [echo $(RANK) $WORLD_SIZE $(cat /work/input) > /results/rank-$RANK]
              volumeMounts: [{name: work, mountPath: /work}, {name: data, mountPath: /results}]
          volumes:
            - {name: work, emptyDir: {}}
            - {name: data, persistentVolumeClaim: {claimName: training-data}}
    Worker: *role
"""


def test_a_pytorchjob_is_submitted_as_it_is_and_writes_to_its_claim(client, data):
    (pod,) = client.render({"metadata": {"name": "any"}, "spec": {"command": ["true"]}})
    Path("old.yaml").write_text(PYTORCH_JOB.replace("IMAGE", pod["spec"]["containers"][0]["image"]))
    paddlecrew("submit old.yaml --wait")
    assert [data.read(f"rank-{rank}") for rank in (0, 1)] == [b"0 2 fetched\n", b"1 2 fetched\n"]
