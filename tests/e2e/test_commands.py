import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from paddlecrew import TrainingJob
from paddlecrew.api.spec import LIVE_FIELDS
from paddlecrew.client.errors import ConflictError, NotFoundError
from tests.cli.shell import paddlecrew
from tests.cluster import wait_until
from tests.jobs import job
from tests.staging.harness import fill

# It saves after step 2, and without FIXED=1 then fails at step 4.
TRAINS = """
start=$(cat "$OUTPUT_DIR/saved-$RANK_ID" 2>/dev/null || echo 0)
for step in $(seq $((start + 1)) 5); do
  echo "step $step"
  echo "{\\"step\\": $step, \\"steps\\": 5, \\"loss\\": $((10 - step - ${FIXED:-0}))}" >> "$PADDLECREW_PROGRESS"
  [ $step != 2 ] || echo 2 > "$OUTPUT_DIR/saved-$RANK_ID"
  [ $step$FIXED != 4 ] || exit 7
done
"""
UNTIL_END = ["sh", "-c", 'echo "attempt $PADDLECREW_ATTEMPT $A"; until [ -e /data/end ]; do sleep 0.2; done; echo bye']


def test_a_sweep_of_one_folder_shares_the_upload_but_not_what_each_job_writes(client, data, caplog):
    script = b'cat mine 2>/dev/null; echo $LR > mine; ls -A; echo "{\\"score\\": $LR}" > $PADDLECREW_PROGRESS'
    script += b"; echo : > train.sh"
    fill(
        Path("my code"),
        {"train.sh": script + b"; exit", ".gitignore": b"*.bin", "big.bin": b"", ".env": b"", ".git/x": b""},
    )
    names = [
        paddlecrew(f"submit 'my code' --generate-name --env LR={lr} --label sweep=lr -l lr={lr} -- sh train.sh").stdout
        for lr in (2, 10, 1)
    ]
    assert all(name.startswith("my-code-") for name in names)
    assert paddlecrew("wait -l sweep=lr").stdout.count("Succeeded") == 3
    header, *rows = map(str.split, paddlecrew("list -l sweep=lr --sort-by score -r -L lr").stdout.splitlines())
    assert [header[-2:], *(row[-2:] for row in rows)] == [["LR", "SCORE"], ["10", "10"], ["2", "2"], ["1", "1"]]
    assert paddlecrew("logs --rank 0", names[2].strip()).stdout.split() == [".gitignore", "mine", "train.sh"]
    (snapshot,) = data.ls("code")
    assert data.read(f"code/{snapshot.path}/train.sh").startswith(script)
    paddlecrew("plot -l sweep=lr")
    assert Path("jobs.png").read_bytes().startswith(b"\x89PNG")
    paddlecrew("delete -l ''", code=2)
    shared = client.retry(
        names[0].strip(), changes={"suspend": True, "metadata.labels.sweep": None}
    ).spec.volume.working_dir
    told = paddlecrew("delete -l sweep=lr --work").stdout
    assert (told.count(" deleted\n"), caplog.text.count("kept mine, train.sh in work/my-code-")) == (3, 2)
    code = [f"work/{entry.path}" for entry in data.ls("work", recursive=True) if entry.path.endswith(".gitignore")]
    assert code == [f"{shared}/.gitignore"] and len(data.ls("runs")) == 3


def test_a_failed_job_is_explained_continued_once_and_remembered_by_the_volume(client, data):
    fill(Path("first"), {"train.sh": TRAINS.encode()})
    failed = paddlecrew("submit first --set recovery.maxRestarts=0 --wait -- sh train.sh", code=1)
    assert failed.stdout.startswith("first\n[trainer-0] step 1\n") and "first: Failed (NonZeroExit)" in failed.stderr
    shown = paddlecrew("status first").stdout
    assert "exit code 7" in shown and "step 4/5" in shown and "0✗" in shown and "\x1b" not in shown
    assert "did you mean memory" in paddlecrew("retry first --set trainer.memroy=1Gi", code=2).stderr
    assert "retry" in paddlecrew("resume first", code=4).stderr

    def retry(name):
        try:
            return client.retry("first", name=name, changes={"suspend": True}).metadata.name
        except ConflictError:
            return None

    with ThreadPoolExecutor() as pool:
        winners = set(pool.map(retry, "abc")) - {None}
    assert len(winners) <= 1 and set(paddlecrew("list -o name").stdout.split()) == {"first", *winners}
    holder = winners.pop() if winners else retry("a")
    assert f"the job {holder} has not ended" in paddlecrew("retry first", code=4).stderr
    client.delete(holder)

    done = json.loads(paddlecrew("retry first --set env.FIXED=1 --set trainer.memory=64Mi --wait -o json").stdout)
    assert (done["metadata"]["name"], done["spec"]["trainer"]["memory"]) == ("first-retry-1", "64Mi")
    assert paddlecrew("logs first-retry-1 --rank 0 --tail 2").stdout == "step 4\nstep 5\n"
    paddlecrew("delete --all")
    wait_until(lambda: client.history("first").curves["loss"][-1][0] == 5, "the history")
    history = client.history("first")
    assert (history.curves, history.restarts) == ({"loss": [(1, 9), (2, 8), (3, 6), (4, 5), (5, 4)]}, [3])
    steps = [line.text[-1] for line in client.logs("first") if line.text.startswith("step")]
    assert "".join(steps) == "1234345"
    assert paddlecrew("logs --tail 1", done["status"]["outputDir"]).stdout == "[trainer-0] step 5\n"
    assert "no job second" in paddlecrew("logs second", code=3).stderr


def test_logs_follow_a_job_through_a_suspension_and_a_resize_from_the_pods_and_from_the_volume(client, data):
    async def in_a_notebook():
        return client.submit(TrainingJob(metadata={"name": "job"}, spec={"command": UNTIL_END, "volume": {}}))

    def follow(lines):
        for line in client.logs(submitted, follow=True):
            lines.append(str(line))

    submitted, early, late = asyncio.run(in_a_notebook()), [], []
    with ThreadPoolExecutor() as pool:
        try:
            followers = [pool.submit(follow, early)]
            wait_until(lambda: early, "the first line")
            assert "still Running" in paddlecrew("wait job --timeout 1s", code=124).stderr
            paddlecrew("suspend job")
            paddlecrew("wait job --for Suspended")
            followers.append(pool.submit(follow, late))
            paddlecrew("scale job --replicas 2")
            paddlecrew("resume tj/job --set env.A=again")
            wait_until(lambda: "[trainer-1] attempt 1 again" in early, "the new pods' lines")
            data.mkdir("end")
            assert client.wait(submitted).status.phase == "Succeeded"
        except BaseException:
            client.delete(submitted)
            raise
        [follower.result() for follower in followers]
    for lines in (early, late):
        assert [line for line in lines if line.startswith("[trainer-0]") and line[12:13] in ("a", "b")] == [
            "[trainer-0] attempt 0 ",
            "[trainer-0] attempt 1 again",
            "[trainer-0] bye",
        ]
        assert "[trainer-1] bye" in lines
    assert paddlecrew("status --watch job").stdout == "job: Succeeded: 2 ranks finished.\n"


def test_a_ranks_own_lines_are_picked_from_a_shared_pod_and_render_foretells_that_pod(client, here):
    Path("job.json").write_text(
        json.dumps(job(command=["sh", "-c", "seq 3; echo rank $RANK_ID"], trainer={"processes": 2}))
    )
    paddlecrew("submit job.json --replicas 2 --wait")
    assert paddlecrew("logs job --rank 3 --tail 2").stdout == "3\nrank 3\n"
    assert "spec.trainer.processes: must divide gpu" in paddlecrew("submit job.json --name b --gpu 3", code=2).stderr
    assert "already has a job job" in paddlecrew("submit job.json", code=4).stderr
    rendered = client.render("job.json", changes={"trainer.replicas": 2})
    for foretold, pod in zip(rendered, client.pods("job"), strict=True):
        assert (
            foretold["metadata"]["name"].replace("0" * 8, client.get("job").metadata.uid[:8]) == pod["metadata"]["name"]
        )
        assert foretold["spec"]["containers"][0]["image"] == pod["spec"]["containers"][0]["image"]
    paddlecrew("list -A", code=5)
    assert "check -n and --context" in paddlecrew("list -n default", code=5).stderr
    paddlecrew("status nobody", code=3)


@pytest.mark.stand_in("a real kubelet cannot be made to lag")
def test_the_logs_of_a_short_job_are_there_before_its_pod_says_that_it_ran(client, cluster):
    cluster.delay_status(5)
    assert client.wait(client.submit(job(command=["echo", "done"]))).status.phase == "Succeeded"
    assert paddlecrew("logs job").stdout == "[trainer-0] done\n"


def test_a_wait_ends_when_its_job_is_deleted(client):
    versions = client.watch(client.submit(job(suspend=True)))
    client.delete(next(versions))
    with pytest.raises(NotFoundError, match="deleted before it ended"):
        list(versions)


def test_the_doctor_says_what_to_fix_and_what_it_may_not_look_at(client):
    found = {each["subject"]: each for each in json.loads(paddlecrew("doctor -o json", code=1).stdout)["findings"]}
    assert {subject: each["verdict"] for subject, each in found.items() if each["verdict"] != "ok"} == {
        "network": "warning",
        "volume": "failed",
        "GPUs": "unknown",
    }
    assert {"rights", "resource", "operator", "pods"} < found.keys()
    assert (found["volume"]["fix"], found["GPUs"]["text"]) == (
        "paddlecrew data init",
        "not checked, as you may not list nodes",
    )
    assert client.list() == []


def test_the_doctor_names_a_missing_right_and_a_test_pod_that_cannot_start(client, here):
    here.kubectl("create", "quota", "none", "--hard=pods=0")
    wait_until(lambda: here.get("quota", "none").get("status"), "the quota")
    shown = paddlecrew("doctor", code=1).stdout
    assert "QuotaExceeded" in shown and "pods 0 of 0" in shown
    assert (
        "you may not get, list, watch, create, patch, delete trainingjobs"
        in paddlecrew("doctor -n default", code=1).stdout
    )


def test_a_running_job_is_updated_and_shows_its_gpus(client, here):
    client.submit(job(command=["sleep", "600"], trainer={"gpu": 2, "replicas": 2}))
    here.runs()
    assert paddlecrew("update job --set recovery.maxRestarts=9 --set metadata.labels.a=b").stdout == "job updated\n"
    refused = paddlecrew("update job --set image=other --set trainer.cpu=2 --set recovery.maxRestarts=1", code=2).stderr
    assert all(words in refused for words in ("spec.image", "spec.trainer.cpu", "paddlecrew suspend job", *LIVE_FIELDS))
    assert "did you mean maxRestarts" in paddlecrew("update job --set recovery.maxRestart=1", code=2).stderr
    assert "trainer.replicas" in paddlecrew("update job", code=2).stderr
    stored = client.get("job")
    assert (stored.spec.recovery.max_restarts, stored.metadata.labels, stored.status.attempt) == (9, {"a": "b"}, 0)
    assert " 4/4 " in paddlecrew("list -o wide").stdout.partition("AGE")[2]
    assert list(client.gpus([stored]).values()) == [(4, 4)]
    client.suspend(stored)
    assert "`paddlecrew resume job`" in client.wait(stored, until="Suspended").status.message
    wait_until(lambda: " 0/4 " in paddlecrew("list -o wide").stdout, "the GPUs to be given back")


def test_runs_are_listed_shown_and_drawn_after_their_jobs_are_deleted(client, data):
    report = 'for step in 1 2 3; do echo "{\\"step\\": $step, \\"loss\\": $((step % 2 + 1))}"; done'
    command = ["sh", "-c", f"{report} | tee $PADDLECREW_PROGRESS; sleep $0"]
    ended = job("ended", command=[*command, "0"], volume={"output": "models/a/b"})
    client.submit(ended, changes={"metadata.labels.lr": "1"})
    killed = client.submit(job("killed", command=[*command, "600"], volume={"output": "other"}))
    client.wait("ended")
    wait_until(lambda: data.exists("models/a/b/job.json") and client.history(killed).curves, "the result and the curve")
    assert client.past() == []
    paddlecrew("update ended --set metadata.labels.kept=no --set ttlSecondsAfterFinished=0")
    assert "killed  Running" in paddlecrew("status other/").stdout
    client.delete(killed)
    wait_until(lambda: not client.list(), "the jobs to go")
    rows = [line.split() for line in paddlecrew("list --past --sort-by name").stdout.splitlines()[1:]]
    assert rows[0][:4] + rows[0][6:] == ["ended", "Succeeded", "step", "3", "2", "1", "models/a/b", "lr=1"]
    assert rows[1][:2] + rows[1][-2:] == ["killed", "Unknown", "other/", "-"]
    assert paddlecrew("status ended").stdout.startswith("ended  Succeeded")
    assert paddlecrew("logs killed --tail 1").stdout == '[trainer-0] {"step": 3, "loss": 2}\n'
    assert paddlecrew("plot --past -l lr=1").stdout == "b.png\n"
