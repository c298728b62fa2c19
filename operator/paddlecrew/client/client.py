"""The SDK's front door. Each method imports what it needs, so that a quick command stays quick."""

from __future__ import annotations

import builtins
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from paddlecrew.kube.api import Json
from paddlecrew.names import DEFAULT_CLAIM

from .errors import InvalidError

if TYPE_CHECKING:
    from subprocess import CompletedProcess

    from matplotlib.figure import Figure
    from typing_extensions import Self

    from paddlecrew.api.job import TrainingJob
    from paddlecrew.api.status import Phase
    from paddlecrew.kube.connection import Connection

    from .data import Data, Progress
    from .doctor.findings import Finding
    from .inspection.stacks import Stacks
    from .inspection.top import RankUsage
    from .jobs.gpus import Gpus
    from .jobs.overrides import Changes
    from .jobs.past_run import PastRun
    from .jobs.resource import Jobs, StoredJob
    from .jobs.validation import JobSource
    from .logs.lines import LogLine
    from .metrics.history import History

    # A job, or the name of one in the client's namespace.
    Job = TrainingJob | str
    Folder = str | os.PathLike[str]


class Client:
    """Jobs and data on one cluster, found as kubectl would find it.

    Every call is synchronous, may be made from any thread, and raises a PaddlecrewError.
    """

    def __init__(
        self, namespace: str | None = None, *, context: str | None = None, kubeconfig: Folder | None = None
    ) -> None:
        self._namespace, self._context, self._kubeconfig = namespace, context, kubeconfig

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def connection(self) -> Connection:
        """Plain requests to the API server, with the same credentials."""
        from paddlecrew.kube.connection import Connection

        return Connection(self._namespace, self._context, self._kubeconfig)

    @property
    def namespace(self) -> str:
        return self.connection.namespace

    def close(self) -> None:
        if "connection" in vars(self):
            self.connection.close()

    def data(self, claim: str = DEFAULT_CLAIM, image: str | None = None) -> Data:
        """The volume: put, get, ls, rm and more. Use it in a `with`."""
        from .data import Data

        return Data(self.connection, claim, image)

    def import_data(
        self, url: str, path: str = ".", *, secret: str | None = None, claim: str = DEFAULT_CLAIM
    ) -> StoredJob:
        """Starts a job that copies from S3 or a web server into a folder of the volume. `wait` gives its result."""
        from .jobs.copies import start_copy

        return start_copy(self._jobs(), False, url, path, secret, claim)

    def export_data(self, path: str, url: str, *, secret: str | None = None, claim: str = DEFAULT_CLAIM) -> StoredJob:
        """The mirror of `import_data`."""
        from .jobs.copies import start_copy

        return start_copy(self._jobs(), True, url, path, secret, claim)

    def draft(
        self,
        job: JobSource,
        *,
        code: Folder | None = None,
        revision: str | None = None,
        requirements: Folder | None = None,
        pip: Sequence[str] = (),
        changes: Changes | None = None,
        generate_name: bool = False,
    ) -> Json:
        """The checked document that `submit` would send. It needs no cluster."""
        from .jobs.validation import Draft

        draft = Draft(job, changes, generate_name)
        with draft.with_code(code, revision) as folder:
            draft.require(folder, _path(requirements), pip)
        draft.check()
        return self._placed(draft.document, code)

    def convert(self, job: JobSource, *, changes: Changes | None = None) -> Json:
        """The TrainingJob for a PaddleJob or a PyTorchJob. What is lost on the way is logged. It needs no cluster."""
        from .jobs.validation import Draft

        draft = Draft(job, changes)
        draft.check()
        return self._placed(draft.to_keep(), None)

    def submit(
        self,
        job: JobSource,
        *,
        code: Folder | None = None,
        revision: str | None = None,
        requirements: Folder | None = None,
        pip: Sequence[str] = (),
        changes: Changes | None = None,
        generate_name: bool = False,
        progress: Progress | None = None,
    ) -> StoredJob:
        """Creates a job from a TrainingJob, a mapping or a job file.

        `code` is a folder to stage as its working directory, or a git URL, whose `revision` is a branch, a tag or a
        commit. `changes` are by path: {"trainer.gpu": 4}.
        `requirements` is a pip requirements file, and `pip` has more packages to install.
        """
        from .jobs.submit import submit
        from .jobs.validation import Draft

        draft = Draft(job, changes, generate_name)
        with draft.with_code(code, revision) as folder:
            draft.require(folder, _path(requirements), pip)
            document = self._placed(draft.document, code)
            jobs = self._jobs(document["metadata"].get("namespace"))
            try:
                return submit(jobs, document, folder, progress)
            except InvalidError:
                draft.check()  # It says the same as the cluster, in fewer words and with the file's lines.
                raise

    def retry(
        self,
        job: Job,
        *,
        changes: Changes | None = None,
        name: str | None = None,
        code: Folder | None = None,
        progress: Progress | None = None,
    ) -> StoredJob:
        """Creates a job that goes on in the output folder of one that has ended."""
        from .jobs.update import retry

        return retry(*self._find(job), changes or {}, name, _path(code), progress)

    def render(self, job: JobSource, *, changes: Changes | None = None) -> builtins.list[Json]:
        """The pods that the job would start with."""
        from .jobs.render import render

        return render(self.draft(job, changes=changes), lambda: self.connection)

    def get(self, job: Job) -> StoredJob:
        jobs, name = self._find(job)
        return jobs.get(name)

    def list(self, selector: str | None = None, *, all_namespaces: bool = False) -> builtins.list[StoredJob]:
        found = self._jobs().find(selector, all_namespaces)
        if not found and not all_namespaces:
            self.connection.check_namespace()
        return found

    def past(
        self, selector: str | None = None, *, folder: str = ".", claim: str = DEFAULT_CLAIM
    ) -> builtins.list[PastRun]:
        """The runs in a folder of the volume whose jobs are gone, the latest last."""
        from .metrics.past_runs import past_runs

        return past_runs(self._jobs(), selector, folder, claim)

    def lookup(self, job: Job, *, claim: str = DEFAULT_CLAIM) -> StoredJob:
        """As `get`, but a job that is gone, or an output folder, is looked for on `claim` and gives a PastRun."""
        jobs, name = self._find(job)
        if stored := jobs.stored(name):
            return stored
        from .metrics.past_runs import past_run

        return past_run(jobs, name, claim)

    def gpus(self, jobs: Iterable[TrainingJob]) -> dict[str, Gpus]:
        """How many each job holds and how many it wants, by its UID."""
        from .jobs.gpus import gpus_of

        return gpus_of(self.connection, jobs)

    def document(self, job: Job) -> Json:
        """As `get`, but exactly what the cluster holds."""
        return self.get(job).document

    def documents(self, selector: str | None = None, *, all_namespaces: bool = False) -> builtins.list[Json]:
        """As `list`, but exactly what the cluster holds."""
        return [job.document for job in self.list(selector, all_namespaces=all_namespaces)]

    def pods(self, job: Job) -> builtins.list[Json]:
        jobs, name = self._find(job)
        return jobs.pods_of(jobs.get(name) if isinstance(job, str) or not job.metadata.uid else job)

    def watch(self, job: Job, timeout: float | None = None) -> Iterator[StoredJob]:
        """The job as it is, and after each change, until it has ended."""
        from .jobs.wait import versions

        return versions(*self._find(job), timeout)

    def wait(self, job: Job, timeout: float | None = None, *, until: Phase | None = None) -> StoredJob:
        """Returns the job once it has ended, well or badly, or has the phase `until`."""
        return next(self.as_completed([job], timeout=timeout, until=until))

    def as_completed(
        self,
        jobs: Iterable[Job] | None = None,
        *,
        selector: str | None = None,
        timeout: float | None = None,
        until: Phase | None = None,
    ) -> Iterator[StoredJob]:
        """As `wait`, for many jobs of one namespace. With no `jobs`: all that match, also those that come meanwhile."""
        from .jobs.wait import as_completed

        found = [self._find(job) for job in jobs or ()]
        if len({home.namespace for home, _ in found}) > 1:
            raise InvalidError("the jobs to wait for must be in one namespace")
        if jobs is not None and not found:
            return iter(())
        home, names = found[0][0] if found else self._jobs(), [name for _, name in found]
        return as_completed(home, names, selector, until, timeout)

    def logs(
        self,
        job: Job,
        *,
        rank: int | None = None,
        role: str | None = None,
        follow: bool = False,
        tail: int | None = None,
        from_volume: bool = False,
        claim: str = DEFAULT_CLAIM,
    ) -> Iterator[LogLine]:
        """The ranks' lines over all attempts. A job that is gone, or an output folder, is looked for on `claim`."""
        from .logs.job_logs import job_logs
        from .logs.lines import LogQuery

        log_query = LogQuery(role or (None if rank is None else "trainer"), rank, tail, follow)
        return job_logs(*self._find(job), log_query, from_volume, claim)

    def history(self, job: Job, *, rank: int | None = None, claim: str = DEFAULT_CLAIM) -> History:
        """The metrics of a rank over all steps: by default, of the lowest that reported any."""
        (history,) = self.histories(job, rank=rank, claim=claim).values()
        return history

    def histories(self, *jobs: Job, rank: int | None = None, claim: str = DEFAULT_CLAIM) -> dict[str, History]:
        """As `history`, by each job's name or each past run's folder, over one connection to the volume."""
        from .metrics.history import job_histories

        return job_histories([self._find(job) for job in jobs], rank, claim)

    def plot(
        self, *jobs: Job, metrics: Sequence[str] = (), rank: int | None = None, claim: str = DEFAULT_CLAIM
    ) -> Figure:
        """The jobs' metrics as a matplotlib figure."""
        from .metrics.plot import draw, new_figure

        figure = new_figure()
        draw(figure, self.histories(*jobs, rank=rank, claim=claim), metrics)
        return figure

    def top(self, job: Job) -> builtins.list[RankUsage]:
        """For each rank of a running job: where the time of its steps goes, and its use of CPU, memory and GPUs."""
        from .inspection.top import usage_of

        return usage_of(*self._find(job))

    def stacks(
        self, job: Job, *, rank: int | None = None, role: str | None = None, force: bool = False, timeout: float = 15
    ) -> Stacks:
        """The Python stacks of a running job, with equal ones grouped. A pod has `timeout` seconds to answer.

        `force` also asks the processes for which there is no safe way, and may crash one.
        """
        from .inspection.stacks import take_stacks

        return take_stacks(*self._find(job), role, rank, force, timeout)

    def exec(
        self,
        job: Job,
        command: Sequence[str] = (),
        *,
        rank: int = 0,
        role: str | None = None,
        input: bytes = b"",
        attach: bool = False,
    ) -> CompletedProcess[bytes]:
        """Runs a command, or else a shell, with the folder and the variables of a running rank.

        With `attach`, it has this process's terminal or standard streams, and nothing is captured.
        """
        from .inspection.command import run_beside

        return run_beside(*self._find(job), role, rank, command, None if attach else input)

    def suspend(self, job: Job) -> StoredJob:
        """Has the ranks save and stop, and frees every pod. It returns before they have."""
        return self.update(job, {"suspend": True})

    def resume(self, job: Job, *, changes: Changes | None = None) -> StoredJob:
        return self.update(job, {**(changes or {}), "suspend": False})

    def scale(self, job: Job, replicas: int) -> StoredJob:
        return self.update(job, {"trainer.replicas": replicas})

    def update(self, job: Job, changes: Changes) -> StoredJob:
        """Most fields can change only while the job is suspended."""
        from .jobs.update import update

        return update(*self._find(job), changes)

    def delete(self, job: Job) -> None:
        """Deletes the job and its pods, and nothing on the volume."""
        jobs, name = self._find(job)
        jobs.delete(name, None if isinstance(job, str) else job.metadata.uid or None)

    def delete_with_work(self, *jobs: str) -> builtins.list[str]:
        """Also removes the code in their copies, but not what they wrote there. Returns the copies that are gone."""
        from .jobs.delete import delete_with_work

        # A TrainingJob may be of another namespace, where its name would mean another job.
        if not all(isinstance(job, str) for job in jobs):
            raise InvalidError("delete_with_work takes the names of jobs in the client's namespace")
        return delete_with_work(self._jobs(), [self._find(job)[1] for job in jobs])

    def doctor(self, claim: str = DEFAULT_CLAIM, timeout: float = 120) -> Iterator[Finding]:
        """Checks what jobs here depend on. It runs a test job, for which it waits up to `timeout` seconds."""
        from .doctor.checks import examine

        return examine(lambda: self.connection, claim, timeout)

    def _placed(self, document: Json, code: Folder | None) -> Json:
        from .jobs.submit import with_working_folder

        own = document["metadata"].get("namespace")
        if self._namespace and own not in (None, self._namespace):
            raise InvalidError(f"metadata.namespace: is {own}, but the namespace {self._namespace} was asked for")
        if self._namespace:
            document["metadata"]["namespace"] = self._namespace
        return document if code is None else with_working_folder(document)

    def _jobs(self, namespace: str | None = None) -> Jobs:
        from .jobs.resource import Jobs

        return Jobs(self.connection.within(namespace or self.namespace))

    def _find(self, job: Job) -> tuple[Jobs, str]:
        if isinstance(job, str):
            kind, _, name = job.partition("/")
            return self._jobs(), name if kind in ("tj", "trainingjob", "trainingjob.paddlecrew.io") and name else job
        from .jobs.past_run import PastRun

        if isinstance(job, PastRun):
            return self._jobs(), job.folder
        placed = "namespace" in job.metadata.model_fields_set
        return self._jobs(job.metadata.namespace if placed else None), job.metadata.name


def _path(given: Folder | None) -> Path | None:
    return None if given is None else Path(given)
