import asyncio

import looptime

from paddlecrew.api.job import TrainingJob
from paddlecrew.protocol.messages import Envelope, Orders, RankProgress, RankReport, Report
from paddlecrew.runtime.mailbox import Mailbox
from paddlecrew.runtime.manager import Runtime
from tests.jobs import job


class RecordingHost:
    progress_seconds, pods_shown = 3600, 1

    def __init__(self):
        self.runtime, self.stored, self.may_store = Runtime(self), [], asyncio.Event()
        self.may_store.set()
        self.runtime.see_job(TrainingJob.model_validate(job()))
        self.runtime.start()
        (self.reconciler,) = self.runtime.jobs.values()
        self.sequence = 0

    async def store_status(self, job, status):
        await self.may_store.wait()
        self.stored.append(status)
        self.runtime.see_job(job.model_copy(update={"status": status}))

    async def create(self, job, workers):
        self.runtime.see_worker(job.key, *workers)

    async def settle(self, job, decision):
        pass

    async def report(self, following, *ranks):
        """Returns the open poll, once all that can happen without waiting has."""
        await settle()
        self.sequence += 1
        envelope = Envelope(Report(attempt=0, ranks=list(ranks)), self.sequence, 0, following.key)
        poll = asyncio.create_task(self.reconciler.mailbox.exchange(*self.reconciler.workers, envelope))
        await settle()
        return poll


async def settle():
    await asyncio.sleep(2)


def run(scenario):
    """On virtual time, where a sleep ends only once every other task waits, however slow the machine."""
    with asyncio.Runner(loop_factory=looptime.new_event_loop) as runner:
        return runner.run(scenario())


HOLD = Orders("hold", 0)


def test_progress_alone_is_stored_at_a_bounded_rate_and_the_last_comes_with_the_result():
    async def scenario():
        host = RecordingHost()
        assert (await (await host.report(HOLD))).action == "run"
        for step in range(20):
            await host.report(HOLD, RankReport("running", progress=RankProgress(step)))
        assert (await (await host.report(HOLD, RankReport("succeeded", progress=RankProgress(20))))).action == "exit"
        return [(status.phase, status.progress.step) for status in host.stored if status.progress]

    assert run(scenario) == [("Running", 0), ("Succeeded", 20)]


def test_progress_that_changes_the_activity_is_stored_at_once():
    async def scenario():
        host = RecordingHost()
        await host.report(HOLD, RankReport("running", progress=RankProgress(9)))
        status = host.reconciler.job.status
        status.timing.activity, status.timing.position, status.timing.after_fault = "recovering", None, True
        for step in (3, 4, 10, 11):
            await host.report(HOLD, RankReport("running", progress=RankProgress(step)))
            host.reconciler.mark_dirty()
            await settle()
        return [(each.timing.activity, each.progress.step) for each in host.stored[-2:]]

    assert run(scenario) == [("repeated", 3), ("training", 10)]


def test_progress_is_stored_no_sooner_for_a_job_that_has_no_account_yet():
    async def scenario():
        host = RecordingHost()
        await host.report(HOLD, RankReport("running", progress=RankProgress(1)))
        status, stored = host.reconciler.job.status, len(host.stored)
        status.time = status.timing = None
        await host.report(HOLD, RankReport("running", progress=RankProgress(2)))
        host.reconciler.mark_dirty()
        await settle()
        return status.progress.step, host.stored[stored:]

    assert run(scenario) == (1, [])


def test_no_agent_hears_of_a_start_before_it_is_stored():
    async def scenario():
        host = RecordingHost()
        await settle()
        host.may_store.clear()
        poll = await host.report(HOLD)
        assert not poll.done()
        host.may_store.set()
        return (await poll).action, host.stored[-1].phase

    assert run(scenario) == ("run", "Running")


def test_a_paused_host_lets_its_agents_go_and_decides_only_once_it_resumes():
    async def scenario():
        host = RecordingHost()
        orders = await (await host.report(HOLD))
        poll = await host.report(orders, RankReport("running"))
        host.runtime.pause()
        await settle()
        assert poll.done()
        await host.report(orders, RankReport("succeeded"))
        paused = host.stored[-1].phase
        host.runtime.resume()
        await settle()
        return paused, host.stored[-1].phase

    assert run(scenario) == ("Running", "Succeeded")


def test_a_report_that_was_overtaken_is_dropped():
    async def scenario():
        mailbox = Mailbox(lambda: None, lambda: None)
        mailbox.post({"pod": HOLD})
        for sequence in (2, 1, 2):
            await mailbox.exchange("pod", Envelope(Report(attempt=sequence), sequence, 0))
        return mailbox.received["pod"].report.attempt

    assert run(scenario) == 2
