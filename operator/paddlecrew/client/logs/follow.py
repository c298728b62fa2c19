"""Follows the logs of a job's pods as they come and go, until the job ends."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from queue import Empty, Full, Queue
from typing import NamedTuple

from paddlecrew.api.job import TrainingJob
from paddlecrew.client.errors import ForbiddenError, NotFoundError, PaddlecrewError
from paddlecrew.client.jobs.resource import Jobs, place_of, pod_selector
from paddlecrew.kube.api import Json, path_of
from paddlecrew.kube.watch import watch

from .lines import LogLine
from .pod_logs import PodLogs, has_log

_MOST_FOLLOWED = 64
_ROUND_SECONDS = 60
# After the job's end, for a pod whose log does not end, as on a lost node.
_LINGER_SECONDS = 10

_log = logging.getLogger("paddlecrew")


class _NewPods(NamedTuple):
    pods: list[str]
    job_ended: bool = False


class _ReaderLeftError(Exception):
    pass


# None says that a pod's log has ended.
_Event = LogLine | _NewPods | Exception | None


class LogFollower:
    """One thread watches the job, one its pods, and one reads each pod."""

    def __init__(self, jobs: Jobs, job: TrainingJob, logs: PodLogs) -> None:
        self._jobs, self._job, self._logs = jobs, job, logs
        self._inbox: Queue[_Event] = Queue(10_000)
        self._closed = threading.Event()
        self._seen: set[str] = set()
        self._readers, self._ended, self._warned = 0, False, False

    def lines(self) -> Iterator[LogLine]:
        self._spawn(self._watch_job)
        self._spawn(self._watch_pods)
        try:
            while self._readers or not self._ended:
                news = self._inbox.get(timeout=_LINGER_SECONDS if self._ended else None)
                if isinstance(news, LogLine):
                    yield news
                elif isinstance(news, _NewPods):
                    self._start_readers(news)
                elif news:
                    raise news
                else:
                    self._readers -= 1
        except Empty:
            _log.warning("the log of a pod did not end with the job, so its end may be missing; try --from-volume")
        finally:
            self._closed.set()

    def _start_readers(self, news: _NewPods) -> None:
        self._ended |= news.job_ended
        for name in (name for name in news.pods if name not in self._seen):
            self._seen.add(name)
            if self._readers < _MOST_FOLLOWED:
                self._readers += 1
                self._spawn(self._read, name)
            elif not self._warned:
                self._warned = True
                _log.warning("following only %d pods; choose a rank with --rank", _MOST_FOLLOWED)

    def _names(self, pods: Iterable[Json]) -> list[str]:
        return [pod["metadata"]["name"] for pod in sorted(filter(self._logs.wants, pods), key=place_of)]

    def _watch_job(self) -> None:
        name, uid = self._job.metadata.name, self._job.metadata.uid
        while not self._closed.is_set():
            for found in self._jobs.watch(name, None, _ROUND_SECONDS):
                if uid not in found or found[uid].status.finished:
                    # A short job can end before the kubelet has said that its pods run.
                    placed = (pod for pod in self._jobs.pods_of(self._job) if pod["spec"].get("nodeName"))
                    self._post(_NewPods(self._names(placed), job_ended=True))
                    return

    def _watch_pods(self) -> None:
        path, query = path_of("pods", self._jobs.namespace), {"labelSelector": pod_selector(self._job)}
        told: set[str] = set()
        while not self._closed.is_set():
            for found in watch(self._jobs.connection, path, query, _ROUND_SECONDS):
                if started := {uid: pod for uid, pod in found.items() if uid not in told and has_log(pod)}:
                    told.update(started)
                    self._post(_NewPods(self._names(started.values())))

    def _read(self, name: str) -> None:
        """A stream also ends when the API server restarts, so the end of one is not yet the end of the log."""
        path = path_of("pods", self._jobs.namespace, name)
        while not self._closed.is_set():
            over = False
            try:
                pod = self._jobs.connection.request("GET", path)
                over = pod["status"]["phase"] in ("Succeeded", "Failed")
                for line in self._logs.further(name, follow=not over):
                    self._post(line)
                if over or self._ended:
                    break
            except NotFoundError:
                break
            except ForbiddenError:
                raise
            except PaddlecrewError as error:
                if over:  # It never started, or its node is gone.
                    if has_log(pod):
                        _log.warning("the end of the log of %s may be missing (%s); try --from-volume", name, error)
                    break
            self._closed.wait(0.5)
        self._post(None)

    def _spawn(self, work: Callable[..., None], *arguments: str) -> None:
        def run() -> None:
            try:
                work(*arguments)
            except Exception as error:
                with suppress(_ReaderLeftError):
                    self._post(error)

        threading.Thread(target=run, daemon=True).start()

    def _post(self, news: _Event) -> None:
        while not self._closed.is_set():
            with suppress(Full):
                return self._inbox.put(news, timeout=1)
        raise _ReaderLeftError
