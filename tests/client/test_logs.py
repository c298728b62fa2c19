import tracemalloc
from contextlib import closing
from io import BytesIO
from itertools import count, pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew import Client
from paddlecrew.agent.logs.log_file import LogFile
from paddlecrew.agent.logs.output import LINE_COUNT
from paddlecrew.client.errors import ForbiddenError
from paddlecrew.client.jobs.output_folder import Folder
from paddlecrew.client.jobs.resource import parse_job
from paddlecrew.client.logs import kubelet_format, volume_logs
from paddlecrew.client.logs.kubelet_format import Cursor, blocks_of, parse
from paddlecrew.client.logs.lines import LogQuery
from paddlecrew.client.logs.volume_logs import Splitter
from tests.jobs import job
from tests.staging.harness import LocalVolume, fill


@settings(max_examples=50)
@given(st.lists(st.sampled_from(["a", "数", "\n", "\r\n"])).map("".join), st.integers(1, 5))
def test_a_log_gives_the_same_lines_however_it_is_cut(text, size):
    splitter, data = Splitter(), text.encode()
    lines = [line for at in range(0, len(data), size) for line in splitter.feed(data[at : at + size])]
    assert [*lines, *splitter.feed(b"", last=True)] == text.splitlines()


@settings(max_examples=50)
@given(st.lists(st.integers(10, 35)).map(sorted), st.lists(st.integers(0, 20)).map(sorted), st.integers(1, 4))
def test_a_pods_log_that_is_read_again_from_a_whole_second_repeats_and_loses_nothing(times, cuts, size):
    log = [f"2027-01-01T00:00:0{time / 10}Z line {number}\n".encode() for number, time in enumerate(times)]
    cursor, read = Cursor(), []
    for end in [*cuts, len(log)]:
        sent = [line for line in log[:end] if line[:19] >= cursor.stamp[:19]]
        for block in cursor.fresh(sent[at : at + size] for at in range(0, len(sent), size)):
            read += block
    assert read == log


@pytest.mark.parametrize("time", ["01T23:00:05.5Z", "02T07:00:05.5+08:00", "01T19:30:05.5-03:30"])
def test_a_pods_log_goes_on_from_the_same_moment_in_any_zone_of_its_node(time):
    cursor = Cursor()
    list(cursor.fresh([[f"2027-01-{time} line\n".encode()]]))
    assert cursor.stamp == b"2027-01-01T23:00:05.5"


def test_the_end_of_a_log_is_read_even_if_the_volume_still_lists_its_earlier_size(tmp_path, monkeypatch):
    volume = LocalVolume(fill(tmp_path / "volume", {"run/logs/trainer-0/log.txt": b"first\nlast\n"}))
    monkeypatch.setattr(volume_logs, "Data", lambda *_: closing(volume))
    monkeypatch.setattr(volume_logs, "_sizes", lambda *_: {"trainer-0": 0})
    jobs, wish = SimpleNamespace(connection=None), LogQuery(None, None, None, False)
    assert [line.text for line in volume_logs.volume_logs(jobs, Folder("", "run"), wish, None)] == ["first", "last"]


@settings(max_examples=30)
@given(st.lists(st.sampled_from(["", "a", "数 [b-1] c", "\r"])), st.integers(1, 99))
def test_a_pods_lines_keep_their_rank_and_text_however_they_arrive(texts, size):
    log = "".join(f"2027-01-01T00:00:01.5Z [trainer-7] {text}\n" for text in texts) + "the kubelet's own"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kubelet_format, "_BLOCK_BYTES", size)
        lines = [parse(line) for block in blocks_of(BytesIO(log.encode()), True) for line in block]
    assert lines == [*(("trainer-7", text) for text in texts), ("paddlecrew", "the kubelet's own")]


@pytest.mark.parametrize(("tail", "end"), [(0, "\n"), (1, "\n"), (2, "\r\n"), (4, "\n"), (1, "\r")])
def test_a_tail_from_the_volume_has_whole_lines_of_any_length(tmp_path, monkeypatch, tail, end):
    lines = ["a", "b" * 100_000, "c"]
    volume = LocalVolume(fill(tmp_path / "volume", {"run/logs/trainer-0/log.txt": end.join(lines).encode()}))
    monkeypatch.setattr(volume_logs, "Data", lambda *_: closing(volume))
    read = volume_logs.volume_logs(
        SimpleNamespace(connection=None), Folder("", "run"), LogQuery(None, None, tail, False), None
    )
    assert [line.text for line in read] == lines[max(0, len(lines) - tail) :]


BAR = "".join(f"\r\x1b[32m训练 {n}/5000\x1b[0m" for n in range(5001))


@pytest.mark.parametrize("tail", [None, 1, 2, 3, 9])
def test_a_bar_on_the_volume_is_one_line_without_colours(tmp_path, monkeypatch, tail):
    volume = LocalVolume(fill(tmp_path / "volume", {"run/logs/trainer-0/log.txt": f"first\n{BAR}\nlast".encode()}))
    monkeypatch.setattr(volume_logs, "Data", lambda *_: closing(volume))
    read = volume_logs.volume_logs(
        SimpleNamespace(connection=None), Folder("", "run"), LogQuery(None, None, tail, False), None
    )
    assert [line.text for line in read] == ["first", "训练 5000/5000", "last"][-(tail or 3) :]


@pytest.mark.parametrize("tail", [None, 1])
def test_following_the_volume_shows_a_bar_as_it_stands_and_as_it_ends(tmp_path, monkeypatch, tail):
    begun, rest = BAR.encode().split(b" 70/")
    volume = LocalVolume(fill(tmp_path / "volume", {"run/logs/trainer-0/log.txt": begun + b" 70/5000"}))
    endings = iter([False, True])
    monkeypatch.setattr(volume_logs, "Data", lambda *_: closing(volume))
    monkeypatch.setattr(volume_logs, "_has_ended", lambda *_: next(endings))
    monkeypatch.setattr(volume_logs, "_POLL_SECONDS", 0)
    read = volume_logs.volume_logs(
        SimpleNamespace(connection=None), Folder("", "run"), LogQuery(None, None, tail, True), parse_job(job())
    )
    assert next(read).text == "训练 70/5000"
    (tmp_path / "volume/run/logs/trainer-0/log.txt").write_bytes(begun + b" 70/" + rest)
    assert [line.text for line in read] == ["训练 5000/5000"]


@pytest.mark.parametrize("tail", [1, 20])
def test_the_tail_of_a_huge_line_takes_little_memory(tmp_path, monkeypatch, tail):
    volume = LocalVolume(fill(tmp_path / "volume", {"run/logs/trainer-0/log.txt": b"x" * 70_000_000 + b"end\n"}))
    monkeypatch.setattr(volume_logs, "Data", lambda *_: closing(volume))
    read = volume_logs.volume_logs(
        SimpleNamespace(connection=None), Folder("", "run"), LogQuery(None, None, tail, False), None
    )
    tracemalloc.start()
    try:
        ends, peak = [line.text[-3:] for line in read], tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert ends == ["xxx"] * (tail - 1) + ["end"] and peak < 25_000_000


@pytest.mark.parametrize(("burst", "keeps_up"), [(50, True), (3000, False)])
def test_following_a_log_whose_middle_is_dropped_repeats_nothing_and_hides_no_gap(
    tmp_path, monkeypatch, burst, keeps_up
):
    def write_more(*_):
        for number in next(bursts, ()):
            log.write(b"%07d\n" % number)
        return endings.pop()

    monkeypatch.setattr("paddlecrew.agent.logs.log_file._JOB_BYTES", 20_000)
    volume = LocalVolume(fill(tmp_path / "volume", {"run/logs/trainer-0": None}))
    log = LogFile(volume.root / "run/logs/trainer-0", 0, lambda *_: None)
    bursts = (range(start, start + burst) for start in range(0, 6000, burst))
    endings = [True] + [False] * (6000 // burst)
    monkeypatch.setattr(volume_logs, "Data", lambda *_: closing(volume))
    monkeypatch.setattr(volume_logs, "_has_ended", write_more)
    monkeypatch.setattr(volume_logs, "_POLL_SECONDS", 0)
    read = volume_logs.volume_logs(
        SimpleNamespace(connection=None), Folder("", "run"), LogQuery(None, None, None, True), parse_job(job())
    )
    lines = [line.text for line in read if line.text]
    log.close()
    numbers = [int(line) for line in lines if line.isdigit()]
    assert numbers == sorted(set(numbers)) and numbers[-1] == 5999 and (len(numbers) == 6000) == keeps_up
    for line, following in pairwise(lines):
        assert "were dropped here" in line + following or int(following) == int(line) + 1


def pod_log(*lines):
    """A number stands for the agent's count."""
    texts = [f"{LINE_COUNT.decode()}{line}" if isinstance(line, int) else f"[trainer-0] {line}" for line in lines]
    return "".join(f"2027-01-01T00:00:01.{at:03}Z {text}\n" for at, text in enumerate(texts)).encode()


@pytest.fixture
def logs_of(server, tmp_path, monkeypatch):
    """Of a job with one pod. A volume that keeps None cannot be read."""

    def read(log, kept, spec, status=None, **options):
        def open_data(*_):
            if kept is None:
                raise ForbiddenError("no exec")
            return closing(LocalVolume(fill(tmp_path / "volume", {"out/logs/trainer-0/log.txt": kept})))

        monkeypatch.setattr(volume_logs, "Data", open_data)
        labels = {"paddlecrew.io/role": "trainer", "paddlecrew.io/index": "0", "paddlecrew.io/first-attempt": "0"}
        state = {"containerStatuses": [{"name": "main", "state": {"running": {"startedAt": "2027-01-01T00:00:00Z"}}}]}
        pod = {"metadata": {"name": "p", "labels": labels}, "spec": {"nodeName": "n"}, "status": state}
        status = {"ranks": {"running": 1}} | (status or {})
        stored = job(**spec) | {"metadata": {"name": "job", "uid": "1"}, "status": status}
        server.answers = [(200, body) for body in (stored, {"items": [pod], "metadata": {}}, log, log, log)]
        return [line.text for line in Client(kubeconfig=server.kubeconfig()).logs("job", **options)]

    return read


VOLUME = {"volume": {"output": "out"}}


@pytest.mark.parametrize(
    ("log", "kept", "spec", "tail", "lines", "warning"),
    [
        (pod_log(0, "pod"), b"volume", VOLUME, None, ["pod"], None),
        (pod_log(0), b"volume", VOLUME, None, [], None),
        (pod_log("pod", 9), b"volume", VOLUME, None, ["volume"], None),
        (b"", b"volume", VOLUME, None, ["volume"], None),
        (pod_log("a", "b", 9), b"volume", VOLUME, 1, ["b"], None),
        (pod_log("a", "b", 9), b"volume", VOLUME, 5, ["volume"], None),
        (pod_log("pod", 9), b"", VOLUME, None, ["pod"], "the volume has none of it"),
        (pod_log("pod", 9), None, VOLUME, None, ["pod"], "the volume cannot be read"),
        (pod_log("pod", 9), None, {}, None, ["pod"], "the job has no volume"),
        (pod_log(0, "a", "z", 26), None, {}, None, ["a", "z"], "24 lines of p are missing"),
    ],
    ids=count(),
)
def test_what_the_node_has_rotated_away_comes_from_the_volume_or_is_named(
    logs_of, caplog, log, kept, spec, tail, lines, warning
):
    assert logs_of(log, kept, spec, tail=tail) == lines
    assert warning in caplog.text if warning else not caplog.text


def test_the_logs_of_a_job_that_may_have_shrunk_come_from_the_volume(logs_of):
    assert logs_of(pod_log(0, "pod"), b"volume", VOLUME, {"attempt": 1, "restarts": 0}) == ["volume"]
    assert logs_of(pod_log(0, "pod"), b"volume", VOLUME, {"attempt": 1, "restarts": 1}) == ["pod"]


def test_output_that_never_reached_the_volume_is_named(logs_of, caplog):
    status = {"warnings": [{"reason": "LogNotWritten", "message": "trainer 0 has output that is missing"}]}
    assert logs_of(b"", b"volume", VOLUME, status, from_volume=True) == ["volume"]
    assert caplog.messages == ["trainer 0 has output that is missing"]


def test_a_short_jobs_log_is_awaited_while_its_kubelet_still_takes_the_pod_for_waiting(server):
    labels = {"paddlecrew.io/role": "trainer", "paddlecrew.io/index": "0", "paddlecrew.io/first-attempt": "0"}
    pod = {"metadata": {"name": "p", "labels": labels}, "spec": {"nodeName": "n"}, "status": {"phase": "Pending"}}
    status = {"phase": "Succeeded", "ranks": {"succeeded": 1}}
    stored = job() | {"metadata": {"name": "job", "uid": "1"}, "status": status}
    message = 'container "main" in pod "p" is waiting to start: ContainerCreating'
    refusal = 400, {"kind": "Status", "reason": "BadRequest", "code": 400, "message": message}
    log = 200, pod_log(0, "done")
    server.answers = [(200, stored), (200, {"items": [pod], "metadata": {}}), refusal, refusal, log, log]
    assert [line.text for line in Client(kubeconfig=server.kubeconfig()).logs("job")] == ["done"]
