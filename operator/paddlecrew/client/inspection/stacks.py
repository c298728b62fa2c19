"""Asks a job's pods for their stacks, and groups those that are equal."""

import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http import HTTPStatus
from itertools import groupby
from typing import NamedTuple

from paddlecrew.client.errors import ForbiddenError, InvalidError, PaddlecrewError
from paddlecrew.client.jobs.resource import Jobs
from paddlecrew.errors import BrokenStreamError
from paddlecrew.kube.api import Json
from paddlecrew.kube.connection import Connection

from .ranks import NO_POD, Rank, running_ranks
from .session import Session, describe, is_on_lost_node

# Each takes a socket, and some systems allow a process only 256.
_PODS_AT_ONCE = 128
_FRAME = re.compile(r'^  File "(.*)", line (\S+) in (.*)$', re.MULTILINE)
_OURS = re.compile(r"/site/(paddlecrew_probe/|sitecustomize\.py$)")
# faulthandler ends so after 100 threads.
_MORE_THREADS = "\n\n...\n"
_TOO_MANY_THREADS = "has over 100 threads, and Python lists only the newest, without the main one; see --threads"
# That is how faulthandler writes all but ASCII.
_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U00((?:0[0-9a-f]|10)[0-9a-f]{4}))")


class Frame(NamedTuple):
    file: str
    line: int | None
    function: str


class Stack(NamedTuple):
    # Such as trainer-3, once for each of its threads that stands here.
    ranks: list[str]
    # The innermost comes last, as in a traceback.
    frames: tuple[Frame, ...]
    # In a process that another Python has started, such as a data loader's or a launcher's worker.
    child: bool
    main_thread: bool


class Missing(NamedTuple):
    ranks: list[str]
    # It continues a sentence that begins with a rank, or with its child process.
    reason: str
    child: bool


class Stacks(NamedTuple):
    # The ranks' own main threads come first, and then the larger groups.
    groups: list[Stack]
    missing: list[Missing]


def take_stacks(jobs: Jobs, name: str, role: str | None, rank: int | None, force: bool, timeout: float) -> Stacks:
    if not 0 < timeout <= 86400:
        raise InvalidError("the timeout must be more than 0, and at most a day")
    ranks = running_ranks(jobs, name, role, rank)
    by_pod = [list(each) for _, each in groupby(ranks, lambda rank: id(rank.pod))]
    pool = ThreadPoolExecutor(_PODS_AT_ONCE)
    try:
        answers = [each for pod in pool.map(partial(_ask, jobs.connection, force, timeout), by_pod) for each in pod]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return group({rank.name: processes for rank, processes in zip(ranks, answers, strict=True)})


def _ask(connection: Connection, force: bool, timeout: float, ranks: list[Rank]) -> list[list[Json]]:
    """For each of a pod's ranks, what its processes have said."""
    if not (pod := ranks[0].pod):
        problem = NO_POD
    elif pod.get("status", {}).get("phase") in ("Succeeded", "Failed"):
        problem = f"was in {describe(pod)}, which has ended"
    elif is_on_lost_node(pod):
        problem = f"is on node {pod['spec']['nodeName']}, which does not answer"
    else:
        try:
            with closing(Session(connection, pod, "stacks", timeout)) as session:
                session.send(locals=[rank.local for rank in ranks], force=force)
                return list(session.receive()["ranks"])
        except ForbiddenError:
            raise
        except (BrokenStreamError, PaddlecrewError) as error:
            if getattr(error, "code", 0) == HTTPStatus.UNAUTHORIZED:
                raise
            problem = f"is in {describe(pod)}, which gave no answer: {error}"
    return [[{"child": False, "problem": problem}]] * len(ranks)


def group(answers: dict[str, list[Json]]) -> Stacks:
    stacks: dict[tuple[tuple[Frame, ...], bool, bool], list[str]] = defaultdict(list)
    missing: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for rank, processes in answers.items():
        for process in processes:
            if "problem" in process:
                missing[process["problem"], process["child"]].append(rank)
                continue
            *others, main = threads_in(process["stack"])
            if process["stack"].endswith(_MORE_THREADS):
                missing[_TOO_MANY_THREADS, process["child"]].append(rank)
            else:
                stacks[main, process["child"], True].append(rank)
            # The probe's own thread has no frame left.
            for frames in filter(None, others):
                stacks[frames, process["child"], False].append(rank)
    groups = [Stack(ranks, *key) for key, ranks in stacks.items()]
    groups.sort(key=lambda each: (not each.main_thread, each.child, -len(each.ranks)))
    return Stacks(groups, [Missing(ranks, *key) for key, ranks in missing.items()])


def threads_in(dump: str) -> list[tuple[Frame, ...]]:
    """Reads the form of faulthandler, which lists the main thread last. paddlecrew's own frames are left out."""
    threads = []
    for thread in dump.strip("\n").split("\n\n"):
        frames = (
            Frame(_unescape(file), int(line) if line.isdecimal() else None, _unescape(function))
            for file, line, function in reversed(_FRAME.findall(thread))
        )
        threads.append(tuple(frame for frame in frames if not _OURS.search(frame.file)))
    return threads


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[found.lastindex or 0], 16)), text)
