"""The dashboard's server and pages, over an SDK that has the jobs which a test gives it."""

import json
import logging
import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import urllib3
from hypothesis import given
from hypothesis import strategies as st

from paddlecrew import Dashboard
from paddlecrew.api.status import Failure, JobStatus
from paddlecrew.cli.dashboard import charts
from paddlecrew.client.errors import ForbiddenError, InvalidError
from paddlecrew.client.jobs.past_run import recorded_run, unrecorded_run
from paddlecrew.client.jobs.resource import parse_job
from paddlecrew.client.logs.lines import LogLine
from paddlecrew.client.metrics.history import History
from tests.jobs import job

START = datetime(2026, 1, 1, tzinfo=UTC)
TAG = "\"'><x-tag>"


def stored(name="job", **status):
    metadata = {"name": name, "uid": "0123abcd", "creationTimestamp": START.isoformat()}
    return parse_job(job(name, volume={}) | {"metadata": metadata, "status": status})


@pytest.fixture
def sdk():
    sdk = SimpleNamespace(namespace="team", connection=SimpleNamespace(server="https://api"), jobs=[])
    sdk.list = sdk.past = lambda **_: sdk.jobs
    sdk.lookup, sdk.pods = lambda name, claim: sdk.jobs[0], lambda job: []
    sdk.histories = lambda *names, claim: {"job": History("step", {TAG: [(1, 2.0)]}, [])}
    sdk.logs = lambda *_, **__: [LogLine("trainer-0", TAG + "x" * 10**6)]
    return sdk


@pytest.fixture
def server(sdk):
    with Dashboard(sdk, "claim") as server:
        yield server


def get(server, page="", method="GET", **headers):
    answer = urllib3.request(method, server.address + page, headers=headers, retries=False)
    return answer.status, answer.data.decode()


def test_only_a_get_with_the_secret_under_a_local_name_is_answered(server):
    root = urlsplit(server.address).path
    assert server._server.socket.getsockname()[0] == "127.0.0.1"
    assert [get(server, Host=host)[0] for host in ("localhost:9", "localhost.example.com", "")] == [200, 403, 403]
    assert get(server, method="POST")[0] == 501
    assert [get(server, page)[0] for page in ("style.css", "%2e%2e/server.py", "logs?rank=x")] == [200, 404, 400]
    for path in ("/", "/style.css", root[:-2] + "/", "/é" * 20):
        answer = urllib3.request("GET", f"http://{urlsplit(server.address).netloc}{path}")
        assert answer.status == 403 and root[1:-1] not in answer.data.decode()


def test_a_port_that_is_taken_is_named(server, sdk):
    port = urlsplit(server.address).port
    with pytest.raises(InvalidError, match=f"cannot listen on port {port}: Address already in use"):
        Dashboard(sdk, port=port)
    server.close()
    Dashboard(sdk, port=port).close()


def test_all_that_a_job_json_on_the_volume_can_say_stays_text(server, sdk):
    when, words = START.isoformat(), {"reason": TAG, "message": TAG}
    status = {"phase": "Failed", "startTime": when, "completionTime": when, "results": [TAG], **words}
    status |= {"failures": [{"attempt": 0, "time": when, "logTail": TAG, **words}], "resumed": {"checkpoint": TAG}}
    status |= {"warnings": [{"time": when, **words}], "progress": {"summary": TAG, "metrics": {TAG: 1.0}}}
    document = job(volume={}, command=[TAG]) | {"metadata": {"name": "job", "labels": {"a": "b"}}, "status": status}
    sdk.jobs = [recorded_run(json.dumps(document), "claim", f"runs/{TAG}\udcff", 0)]
    for page in ("past", "job", "curves", "logs", "compare?run=a&run=b", f"past?find={TAG}&sort={TAG}&phase={TAG}"):
        code, text = get(server, page)
        assert code == 200 and "&lt;x-tag&gt;" in text and "<x-tag" not in text and len(text) < 20_000


@pytest.mark.parametrize(
    "found",
    [stored(), stored(phase="FromTheFuture"), unrecorded_run("job", "", True, "claim", "runs/job", 0)],
    ids=["not taken up", "of a newer operator", "deleted before its end"],
)
def test_a_job_of_which_little_is_known_has_its_pages(server, sdk, found):
    sdk.jobs = [found]
    for page in ("", "job?name=job", "compare?run=job"):
        code, text = get(server, page)
        assert code == 200 and f'data-phase="{found.status.phase}"' in text


def test_one_failed_rank_of_4096_shows_and_its_log_is_the_one_that_is_offered(server, sdk):
    failure = {"attempt": 0, "role": "trainer", "rank": 3001, "reason": "Exited", "message": "", "time": START}
    sdk.jobs = [stored(phase="Failed", ranks={"total": 4096, "failedIndexes": "3001"}, failures=[failure])]
    _, text = get(server, "job?name=job")
    assert re.findall(r'title="(Rank [^"]*failed)"', text) == ["Rank 3000 and the next 7: failed"]
    assert "logs?name=job&amp;role=trainer&amp;rank=3001" in text


def test_jobs_are_ranked_by_a_metric_and_those_without_it_come_last(server, sdk):
    losses = {"high": {"loss": 2.0}, "none": {}, "low": {"loss": 1.0}}
    sdk.jobs = [stored(name, progress={"metrics": metrics}) for name, metrics in losses.items()]
    assert re.findall(r"job\?name=(\w+)", get(server, "?sort=loss")[1]) == ["low", "high", "none"]
    assert re.findall(r"job\?name=(\w+)", get(server, "?sort=loss&reverse=1")[1]) == ["high", "low", "none"]


def test_one_who_may_not_reach_the_volume_gets_the_curve_from_status(server, sdk):
    def refuse(*_, **__):
        raise ForbiddenError("you may not")

    sdk.jobs, sdk.histories, sdk.get = [stored(progress={"curve": "loss=1:3 2:1"})], refuse, lambda name: sdk.jobs[0]
    for page in ("curves?name=job", "compare?run=job"):
        code, text = get(server, page)
        assert code == 200 and text.count("<circle") == 2 and "you may not" in text


def test_the_sdks_warnings_and_refusals_are_on_the_page(server, sdk, caplog):
    def refuse(*_, **__):
        raise ForbiddenError("you may not")

    sdk.past, sdk.logs = lambda **_: logging.getLogger("paddlecrew").warning("passed over %s", "big") or [], refuse
    assert "passed over big" in get(server, "past")[1] and not caplog.records
    code, text = get(server, "logs?name=job")
    assert code == 403 and "you may not" in text


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1),
    st.integers(0, 2**53),
    st.sampled_from([1, 99]),
)
def test_any_curve_and_its_ticks_lie_inside_the_picture(values, first, repeats):
    (panel,) = charts.panels({"job": History("step", {"loss": list(enumerate(values * repeats, first))}, [])})
    places = [float(each) for line in panel.lines for each in re.split("[ ,]", line.points)]
    for axis in (panel.x, panel.y):
        labels = [label for _, label in axis.ticks]
        assert 0 < len(labels) == len(set(labels)) < 8
        places += [round(place, 2) for place, _ in axis.ticks]
    assert all(0 <= place <= 100 for place in places)


def test_attempts_whose_ends_are_forgotten_share_a_bar():
    failures = [
        Failure(attempt=attempt, reason="Exited", message="", time=START + timedelta(seconds=seconds))
        for attempt, seconds in ((2, 50), (3, 60))
    ]
    status = JobStatus(phase="Running", start_time=START, attempt=5, failures=failures)
    bars = [each[:3] for each in charts.attempts(status, START.timestamp() + 100)]
    assert bars == [("Attempts 0–2", 0, 50), ("Attempt 3", 50, 10), ("Attempts 4–5", 60, 40)]
