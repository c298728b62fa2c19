"""A program must see in a standby what it would see in a cold start, or else get a cold start."""

import json
import os
import signal
import sys
import textwrap
from pathlib import Path

import pytest

from tests.agent.harness import is_alive, until

# The packages note whether they were imported before their attempt.
EARLY = "import os\nearly = b'PADDLECREW_WAITING' in open('/proc/self/environ', 'rb').read()\n"
REPORT = """
import json, os, sys, time
with open(os.environ["OUTPUT_DIR"] + "/seen-" + os.environ["PADDLECREW_ATTEMPT"], "w") as file:
    file.write(json.dumps([library.early, {}]))
while True:  # Python handles a signal that comes just before a sleep only after it.
    time.sleep(0.5)
"""
NATIVE = "import ctypes\ngetenv = ctypes.CDLL(None).getenv\ngetenv.restype = ctypes.c_char_p\n"


class Job:
    def __init__(self, start, folder):
        self._start, self.code, self.site = start, folder / "data/code", folder / "site-packages"
        self._done, self.attempt = folder / "scratch/site/0.imports.done", 0
        self.code.mkdir(parents=True)
        self.site.mkdir()

    def install(self, source, name="library"):
        (self.site / f"{name}.py").write_text(EARLY + textwrap.dedent(source))

    def write(self, before="", seen="library.value"):
        script = f"#!{sys.executable}\nimport os, sys\n{textwrap.dedent(before)}\nimport library\n{REPORT.format(seen)}"
        (self.code / "train.py").write_text(script)
        (self.code / "train.py").chmod(0o755)

    def run(self, command=(sys.executable, "train.py"), env=(), **settings):
        env = {"PYTHONPATH": str(self.site), "PADDLECREW_STANDBY_SECONDS": "0", **dict(env)}
        self.pod = self._start(list(command), env=env, working_dir="code", **settings).run()
        return self.seen()

    def seen(self):
        return json.loads(self.pod.wrote(f"seen-{self.attempt}"))

    def standby(self):
        agent = self.pod.agent.pid
        for pid in Path(f"/proc/{agent}/task/{agent}/children").read_text().split():
            if is_alive(pid) and b"PADDLECREW_WAITING" in Path(f"/proc/{pid}/environ").read_bytes():
                return int(pid)
        return None

    def await_standby(self, holding="library"):
        until(lambda: self._done.exists() and holding in self._done.read_text())
        self._done.unlink()
        return self.standby()

    def await_second_try(self):
        """A standby that has met an unfit import does those before it anew."""
        unfit = self._done.with_suffix(".unfit")
        until(lambda: self._done.exists() and unfit.read_text() and self._done.stat().st_mtime > unfit.stat().st_mtime)

    def restart(self):
        self.attempt += 1
        self.pod.run(self.attempt)
        return self.seen()


@pytest.fixture
def job(start, tmp_path):
    job = Job(start, tmp_path)
    job.install("value = 1")
    job.write()
    return job


@pytest.mark.parametrize(
    "command",
    [[sys.executable, "-O", "train.py"], [sys.executable, "-m", "train"], ["./train.py"]],
    ids=["a flag", "a module", "a #! line"],
)
def test_a_program_sees_the_same_in_a_standby_as_in_a_cold_start(job, command):
    before = """
        import signal, traceback, warnings
        start = ["library" in sys.modules, [os.path.basename(each.filename) for each in traceback.extract_stack()]]
        shown = open("/proc/self/environ").read().split("\\0")[:-1]
        print("before the import")
    """
    seen = """dict(
        start=start, name=__name__, path=sys.path, folder=os.getcwd(), flags=list(sys.flags), input=sys.stdin.read(),
        words=sys.argv[:-1], shown=open("/proc/self/cmdline").read().split("\\0")[:-2], kind=type(sys.argv).__name__,
        names=sorted(os.environ), unshown=sorted({f"{k}={v}" for k, v in os.environ.items()} ^ set(shown)),
        files=len(os.listdir("/proc/self/fd")), filters=repr(warnings.filters),
        signals=[str(signal.getsignal(number)) for number in range(1, 32)],
        attempt=[os.environ["PADDLECREW_ATTEMPT"], sys.argv[-1], open("/proc/self/cmdline").read()[-2]])"""
    job.install("import warnings\nprint('at the import')\nos.environ['SET'] = '1'\nwarnings.simplefilter('once')")
    job.write(before, seen)
    _, cold = job.run([*command, "$(PADDLECREW_ATTEMPT)"])
    job.await_standby()
    assert job.restart() == [True, {**cold, "attempt": ["1"] * 3}]
    until(lambda: job.pod.log().count(b"before the import\nat the import\n") == 2)


@pytest.mark.parametrize(("attempt", "is_warm"), [(1, True), (10, False)], ids=["as long", "a longer command"])
def test_proc_shows_the_new_attempt_on_a_kernel_that_cannot_be_pointed_at_it(job, attempt, is_warm):
    kept = "getenv.restype = ctypes.c_void_p\nkept = getenv(b'KEPT')\n"
    refuse = "if early:\n    os.sys.modules['paddlecrew_probe.standby.identity']._PR_SET_MM_MAP = -1"
    job.install(NATIVE + kept + refuse)
    seen = """[
        open("/proc/self/cmdline").read().split("\\0")[1:], library.ctypes.string_at(library.kept).decode(),
        sorted({f"{k}={v}" for k, v in os.environ.items()} ^ set(filter(None, shown)))]"""
    job.write("shown = open('/proc/self/environ').read().split('\\0')", seen)
    _, (_, _, unshown) = job.run([sys.executable, "train.py", "$(PADDLECREW_ATTEMPT)"], {"KEPT": "as it was"})
    job.await_standby()
    job.attempt = attempt - 1
    assert job.restart() == [is_warm, [["train.py", str(attempt), ""], "as it was", unshown]]


def test_a_standby_has_a_standby_and_the_probe_sees_how_it_ends(job):
    job.write("import library\nif os.environ['PADDLECREW_ATTEMPT'] == '2':\n    raise KeyError(library.early)")
    job.run()
    job.await_standby()
    assert job.restart() == [True, 1]
    pid = job.await_standby()
    rank = job.pod.run(2).ended()
    assert (rank["state"], rank["exit_code"], is_alive(pid)) == ("failed", 1, False)
    assert rank["log_tail"].count("File ") == 1
    assert "KeyError: True" in rank["log_tail"]


def test_what_a_script_sets_before_its_import_is_in_place_for_it(job):
    flags = "(value for name, value in os.environ.items() if name.startswith('FLAGS_a'))"
    job.install(f"{NATIVE}value = [*{flags}, getenv(b'CUDA_VISIBLE_DEVICES').decode(), os.sys.path[0]]")
    before = """
        assert "FLAGS_a" not in os.environ
        os.environ.update(FLAGS_a="1", CUDA_VISIBLE_DEVICES=os.environ["RANK_ID"])
        sys.path.insert(0, "/nowhere")
    """
    job.write(before)
    job.run()
    job.await_standby()
    assert job.restart() == [True, ["1", "0", "/nowhere"]]


ATTEMPT = "os.environ['PADDLECREW_ATTEMPT']"
DIFFERENCES = {
    "a variable": ("", f"value = {ATTEMPT}"),
    "a variable, natively": ("", NATIVE + "value = getenv(b'PADDLECREW_ATTEMPT').decode()"),
    "a copy of all variables": ("", "value = os.environ.copy()['PADDLECREW_ATTEMPT']"),
    "an argument": ("", "import sys\nvalue = sys.argv[1]"),
    "a flag of the script's": (f"os.environ['FLAGS_a'] = {ATTEMPT}", "value = os.environ['FLAGS_a']"),
    "a new flag": (f"if {ATTEMPT} == '1': os.environ['FLAGS_a'] = '1'", "value = os.getenv('FLAGS_a', '0')"),
    "the devices": (
        f"os.environ['CUDA_VISIBLE_DEVICES'] = {ATTEMPT}",
        NATIVE + "value = getenv(b'CUDA_VISIBLE_DEVICES').decode()",
    ),
    "the path": (f"sys.path.append({ATTEMPT})", "import sys\nvalue = sys.path[-1]"),
}


@pytest.mark.parametrize("difference", DIFFERENCES)
def test_an_import_that_reads_what_differs_is_done_anew(job, difference):
    before, package = DIFFERENCES[difference]
    job.write(before)
    job.install(package)
    assert job.run([sys.executable, "train.py", "$(PADDLECREW_ATTEMPT)"]) == [False, "0"]
    job.await_standby()
    assert job.restart() == [False, "1"]


def test_a_rank_that_is_read_at_import_is_the_new_attempts(job):
    job.install("value = os.environ['PADDLE_TRAINER_ID']")
    job.run()
    job.await_standby()
    assert job.restart() == [True, "0"]
    job.await_standby()
    me, job.attempt = job.pod.ready(2), 2
    job.pod.order("run", 2, trainers=[type(me)(-1, me.address, [1, 2]), me])
    assert job.seen() == [False, "1"]


def test_the_ports_that_paddle_has_kept_at_import_are_the_new_attempts(job):
    folder = job.site / "fake/paddle/distributed"
    folder.mkdir(parents=True)
    (folder / "parallel.py").write_text(
        "import os\nclass Env:\n    def __init__(self): self.endpoint = os.getenv('PADDLE_CURRENT_ENDPOINT')"
    )
    job.install("from fake.paddle.distributed.parallel import Env\nkept = Env()")
    job.write(seen="library.kept.endpoint")
    job.run()
    job.await_standby()
    assert job.restart() == [True, f"127.0.0.1:{job.pod.report['ports'][0]}"]


EDITS = {
    "the script": lambda job: job.write("os.environ['VALUE'] = 'new'"),
    "the package": lambda job: job.install("value = 'new'"),
    "a module that shadows it": lambda job: (job.code / "library.py").write_text("early, value = False, 'new'"),
    "a package that it missed": lambda job: job.install("value = 'new'", "optional"),
    "a file that it read": lambda job: (job.code / "settings").write_text("new"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_what_is_edited_between_attempts_is_read_anew(job, edit):
    (job.code / "settings").write_text("older")
    job.install("""
        try:
            from optional import value
        except ImportError:
            value = os.getenv("VALUE") or open("settings").read()
    """)
    assert job.run() == [False, "older"]
    job.await_standby()
    EDITS[edit](job)
    assert job.restart() == [False, "new"]


UNFIT = {
    "changes": ("", "open('imports', 'a').write('x')\nvalue = open('imports').read()", "xx"),
    "starts a thread": ("", "import threading, time\nthreading.Timer(600, print).start()\nvalue = 1", 1),
    "uses random": ("import random\nrandom.seed(0)", "import random\nvalue = random.randrange(100)", 49),
    "runs": ("", "from own import value", 2),
}


@pytest.mark.parametrize("deed", UNFIT)
def test_an_import_with_a_side_effect_waits_for_its_attempt_but_those_before_it_do_not(job, deed):
    before, package, value = UNFIT[deed]
    (job.code / "own.py").write_text("value = 2")
    job.install("", "harmless")
    job.install(package)
    job.write(f"import harmless\n{before}", "[harmless.early, library.value]")
    job.run()
    job.await_second_try()
    assert job.restart() == [False, [True, value]]
    until(lambda: f"since that import {deed}".encode() in job.pod.log())


def test_an_import_sees_what_the_script_has_patched_before_it(job):
    job.install("def get(): return 'usual'", "harmless")
    job.install("import harmless\nvalue = harmless.get()")
    job.write("import harmless\nharmless.get = lambda: 'patched'")
    job.run()
    job.await_standby("harmless")
    assert job.restart() == [False, "patched"]


def test_a_standby_that_has_died_is_no_failure_and_one_that_lives_ends_with_the_pod(job):
    job.run()
    pid = job.await_standby()
    os.kill(pid, signal.SIGKILL)
    until(lambda: not os.path.exists(f"/proc/{pid}"))
    assert job.restart() == [False, 1]
    pid = until(job.standby)
    job.pod.order("exit", 1)
    job.pod.agent.wait()
    assert not is_alive(pid)


def test_a_standby_makes_way_for_a_rank_that_grows(job):
    job.write("""
        import signal
        signal.signal(signal.SIGUSR1, lambda *_: print(len(globals().setdefault("held", "x" * 2**27))))
    """)
    job.run(memory=2**28)
    pid = job.await_standby()
    job.pod.agent.send_signal(signal.SIGUSR1)
    until(lambda: b"134217728" in job.pod.log())
    until(lambda: not is_alive(pid))
    assert job.restart() == [False, 1]


@pytest.mark.parametrize(
    "how",
    [
        {"memory": 2**24},
        {"env": {"PADDLECREW_STANDBY": "0"}},
        {"command": ["sh", "-c", f"exec {sys.executable} train.py"]},
        {"command": ["sh", "-c", f"setsid {sys.executable} train.py; true"]},
    ],
    ids=["no room", "turned off", "a wrapper", "a shell"],
)
def test_there_is_none(job, how):
    job.run(**how)
    # Each report follows a look at whether a standby is due.
    sequence = job.pod.sequence
    until(lambda: job.pod.sequence > sequence + 2)
    assert not job.standby()
    assert job.restart() == [False, 1]
