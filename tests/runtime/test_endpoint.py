import asyncio
import json
from dataclasses import asdict, replace

import aiohttp
import pytest

from paddlecrew.api.job import TrainingJob
from paddlecrew.coordinator.types import Worker
from paddlecrew.protocol.messages import (
    PATH,
    USAGE_PATH,
    Diagnosis,
    Envelope,
    GpuUse,
    RankProgress,
    RankReport,
    Report,
    StepParts,
    Steps,
    Usage,
    Work,
)
from paddlecrew.runtime import report_limits
from paddlecrew.runtime.endpoint import serve
from paddlecrew.runtime.host import Caller
from paddlecrew.runtime.manager import Runtime
from tests.jobs import job

PROGRESS = RankProgress(2**52, 2**52, 9, 9, 1 / 3, {f"{'m' * 60}{each}": 1 / 3 for each in range(16)}, True, "", 1 / 3)
FAILED = RankReport("failed", 1 / 3, True, 1 / 3, 1, "显存不足\n" * 630, Diagnosis("Own", "x" * 1000), PROGRESS)
PARTS = StepParts(*[12.345678] * 3)
USAGE = Usage(12.34, 2**40, GpuUse(0.12, 2**40), Steps(PARTS, 12.345678, [PARTS] * 2, (0.123, 0.123)))
STALLED = replace(
    FAILED, work=Work(2**52, 1 / 3, 1 / 3, 1 / 3), usage=USAGE, stack='  File "a.py", line 1 in f\n' * 300
)


def body(*ranks, sequence=1, **fields):
    report = Report(ports=[20000] * (len(ranks) + 1), ranks=list(ranks), **fields)
    return json.dumps(asdict(Envelope(report, sequence, 0, hold=0))).encode()


class Host:
    """A token is a job's key and a pod's name."""

    progress_seconds, pods_shown = 5, 1

    def __init__(self):
        self.runtime = Runtime(self)
        for namespace in ("a", "b"):
            resource = job() | {"metadata": {"name": "job", "namespace": namespace, "uid": "u"}}
            self.runtime.see_job(TrainingJob.model_validate(resource))
            for name in ("one", "two"):
                self.runtime.jobs[f"{namespace}/u"].workers[name] = Worker(name, "trainer", 0, 0, "")

    async def identify(self, token):
        return Caller(*token.split())

    def post(self, *posts):
        async def run():
            runner = await serve(self.runtime, "127.0.0.1", 0)
            async with aiohttp.ClientSession(f"http://127.0.0.1:{runner.addresses[0][1]}") as session:
                answers = [await send(session, *post) for post in posts]
            await runner.cleanup()
            return answers

        async def send(session, token, data):
            headers = {"Authorization": f"Bearer {token}"}
            async with session.post(PATH, data=aiohttp.StringPayload(data.decode()), headers=headers) as response:
                assert len(await response.read()) < 2000
                return response.status

        return asyncio.run(run())

    def kept(self, key, name):
        return self.runtime.jobs[key].mailbox.received[name].report


def test_all_that_the_largest_pod_can_have_to_say_is_kept():
    host = Host()
    assert host.post(("a/u one", body(*[STALLED] * 256))) == [204]
    assert host.kept("a/u", "one").ranks == [STALLED] * 256


def test_a_pod_can_ask_for_the_usage_of_its_own_jobs_ranks_alone():
    host = Host()
    for reconciler in host.runtime.jobs.values():
        del reconciler.workers["two"]
        reconciler.job.status.gang.members = "0"
    host.post(("a/u one", body(RankReport("running", usage=USAGE), attempt=0)))

    async def ask(*tokens):
        runner = await serve(host.runtime, "127.0.0.1", 0)
        async with aiohttp.ClientSession(f"http://127.0.0.1:{runner.addresses[0][1]}") as session:
            answers = [await session.get(USAGE_PATH, headers={"Authorization": f"Bearer {each}"}) for each in tokens]
            found = [[row.get("usage") for row in await each.json()] if each.ok else each.status for each in answers]
        await runner.cleanup()
        return found

    assert asyncio.run(ask("a/u one", "b/u one", "a/u stranger")) == [
        [json.loads(json.dumps(asdict(USAGE)))],
        [None],
        503,
    ]


@pytest.mark.parametrize(
    ("data", "status"),
    [
        pytest.param(b" " * (report_limits.LARGEST_REPORT + 1), 413, id="too long"),
        pytest.param(b'{"report": {"ranks": [%s{"state": "idle"}]}}' % (b'{"state":"idle"},' * 10**5), 400, id="ranks"),
        pytest.param(body(replace(STALLED, exit_code=10**50)), 400, id="a long number"),
        pytest.param(b'{"report": {"ranks": [%s0]}}' % (b"0," * 5000), 400, id="many errors"),
        pytest.param(b"", 411, id="empty"),
    ],
)
def test_a_report_that_no_agent_sends_is_refused_in_few_words(data, status):
    host = Host()
    assert (host.post(("a/u one", data)), host.runtime.jobs["a/u"].mailbox.received) == ([status], {})


def test_no_text_or_list_is_kept_at_any_length():
    host, long = Host(), "x" * 10**5
    progress = RankProgress(metrics={f"{each}{long[:99]}": 1 for each in range(99)}, curve=long)
    rank = RankReport("failed", log_tail=long, diagnosis=Diagnosis(long, long), progress=progress, stack=long)
    fields = {"address": long, "problem": rank.diagnosis, "failed_scheduler": replace(rank, leftover=long)}
    host.post(("a/u one", body(rank, *[RankReport("idle")] * 999, **fields)))
    kept = host.kept("a/u", "one")
    assert (len(kept.ranks), len(kept.ports), len(kept.ranks[0].progress.metrics)) == (256, 257, 16)
    assert len(str(replace(kept, ranks=kept.ranks[:1]))) < len(long)


def test_a_namespace_that_has_used_its_share_loses_logs_but_no_states_and_others_lose_nothing(monkeypatch):
    ranks = [replace(FAILED, state="stopped"), FAILED, FAILED]
    host, data = Host(), body(*ranks)
    monkeypatch.setattr(report_limits, "SHARE", report_limits.weight_of(data))
    host.post(("a/u one", data), ("a/u two", data), ("b/u one", data), ("a/u one", body(*ranks, sequence=2)))
    assert host.kept("a/u", "one").ranks == host.kept("b/u", "one").ranks == ranks
    thinned = [(rank.state, len(rank.log_tail)) for rank in host.kept("a/u", "two").ranks]
    assert thinned == [("stopped", 1024), ("failed", 1024), ("failed", 0)]

    host.post(("a/u one", body(sequence=3)), ("a/u two", body(*ranks, sequence=2)))
    assert host.kept("a/u", "two").ranks == ranks
