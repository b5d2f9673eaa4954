"""`estimator launch`, with small scripts in place of TensorFlow programs."""

import json
import signal
import subprocess
import sys
import textwrap
import time

import pytest

from tests.dropin.processes import environment, write

# Each script starts with this. `up()` says that a task is ready, in a file that holds process ids.
PRELUDE = """
import json, os, signal, subprocess, sys, time
from pathlib import Path

config = json.loads(os.environ["TF_CONFIG"])
me = "{type}{index}".format(**config["task"])
attempt = int(os.environ["ESTIMATOR_RESTART_COUNT"])

def up(*others):
    Path(f"{me}.tmp").write_text(" ".join(map(str, [os.getpid(), *others])))
    Path(f"{me}.tmp").rename(f"{me}.up")

def wait_for(*names):
    while not all(map(os.path.exists, names)):
        time.sleep(0.01)

def idle():
    for _ in range(2400):
        time.sleep(0.05)
    sys.exit(99)

def sleeper():
    return subprocess.Popen(["sleep", "120"]).pid
"""


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as status:
            return status.read().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return sys.platform != "linux" and subprocess.call(["ps", "-p", pid]) == 0


class Job:
    def __init__(self, folder, options, source, args):
        self.folder = folder
        write(folder / "task.py", PRELUDE + textwrap.dedent(source))
        self.process = subprocess.Popen(
            [sys.executable, "-m", "estimator", "launch", *options.split(), *args],
            cwd=folder,
            env=environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
        )

    def wait_until_up(self, count):
        eventually(lambda: len(list(self.folder.glob("*.up"))) == count)

    def finish(self):
        """Returns the exit code, having seen that no process is left."""
        self.out, self.err = self.process.communicate(timeout=100)
        pids = [pid for path in self.folder.glob("*.up") for pid in path.read_text().split()]
        eventually(lambda: not any(map(is_running, pids)))
        return self.process.returncode


@pytest.fixture
def launch(tmp_path):
    jobs = []

    def start(options, source, args=("task.py",)):
        jobs.append(Job(tmp_path, options, source, args))
        return jobs[-1]

    yield start
    for job in jobs:
        job.process.kill()
        job.process.wait()


def test_each_task_gets_its_config_and_the_arguments(launch):
    job = launch(
        "--workers 3 --ps 2 --evaluator",
        """
        import socket
        host, port = config["cluster"][me[:-1]][int(me[-1])].split(":")
        socket.create_server((host, int(port))).close()
        print(json.dumps([config, sys.argv[1:]]))
        """,
        args=["-m", "task", "--workers", "two words"],
    )
    assert job.finish() == 0
    seen = {line.split()[0]: json.loads(line.split(" ", 1)[1]) for line in job.out.splitlines()}
    names = ["chief:0", "evaluator:0", "ps:0", "ps:1", "worker:0", "worker:1"]
    assert sorted(seen) == [f"[{name}]" for name in names]
    cluster = seen["[chief:0]"][0]["cluster"]
    sizes = {job: len(tasks) for job, tasks in cluster.items()}
    assert sizes == {"chief": 1, "worker": 2, "ps": 2, "evaluator": 1}
    addresses = {address for tasks in cluster.values() for address in tasks}
    assert len(addresses) == 6 and all(a.startswith("127.0.0.1:") for a in addresses)
    for prefix, (config, args) in seen.items():
        assert "[{type}:{index}]".format(**config["task"]) == prefix
        assert (config["cluster"], args) == (cluster, ["--workers", "two words"])


def test_output_arrives_whole_on_its_own_stream(launch):
    job = launch(
        "--workers 2",
        """
        for _ in range(50):
            print(me * 2000)
        os.write(2, b"not text \\xff, and no newline")
        """,
    )
    assert job.finish() == 0
    lines = [f"[chief:0] {'chief0' * 2000}", f"[worker:0] {'worker0' * 2000}"]
    assert sorted(job.out.splitlines()) == sorted(lines * 50)
    assert "[worker:0] not text \ufffd, and no newline" in job.err.splitlines()


def test_the_job_goes_on_when_nobody_reads_its_output(launch, tmp_path):
    job = launch("--workers 1", "wait_for('closed'); print('x\\n' * 100_000); up()")
    job.process.stdout.close()
    (tmp_path / "closed").touch()
    assert job.process.wait(100) == 0
    assert (tmp_path / "chief0.up").exists()


@pytest.mark.parametrize(
    ("ending", "code"), [("sys.exit(5)", 5), ("os.kill(os.getpid(), signal.SIGKILL)", 137)]
)
@pytest.mark.parametrize("failing", ["worker0", "ps0"])
def test_the_first_failure_stops_the_rest_and_gives_the_code(launch, failing, ending, code):
    job = launch(
        "--workers 2 --ps 1",
        f"""
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(6))
        up(sleeper())
        if me == {failing!r}:
            wait_for("chief0.up", "worker0.up", "ps0.up")
            {ending}
        idle()
        """,
    )
    assert job.finish() == code
    assert f"[launch] {failing[:-1]}:0 " in job.err


@pytest.mark.parametrize(("allowed", "code", "attempts"), [(1, 11, 2), (5, 0, 3)])
def test_a_failure_restarts_the_whole_group(launch, allowed, code, attempts):
    job = launch(
        f"--workers 2 --max-restarts {allowed}",
        """
        print(attempt)
        Path(f"{me}.{attempt}").touch()
        if attempt < 2:
            wait_for(f"chief0.{attempt}")
            sys.exit(10 + attempt) if me == "worker0" else idle()
        """,
    )
    assert job.finish() == code
    expected = [f"[{name}:0] {n}" for name in ("chief", "worker") for n in range(attempts)]
    assert sorted(job.out.splitlines()) == expected


@pytest.mark.parametrize(
    ("sent", "received"), [("SIGTERM", "SIGTERM"), ("SIGINT", "SIGINT"), ("SIGHUP", "SIGTERM")]
)
def test_on_a_signal_the_chief_saves_while_the_server_is_still_up(launch, sent, received):
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
    job = launch(
        "--workers 1 --ps 1 --max-restarts 3",
        """
        def stop(number, _):
            if me == "chief0":
                time.sleep(0.3)
                Path("saved").touch()
            print(signal.Signals(number).name, os.path.exists("saved"))
            sys.exit(1)

        signal.signal(signal.SIGTERM, stop)
        signal.signal(signal.SIGINT, stop)
        up()
        idle()
        """,
    )
    signal.signal(signal.SIGHUP, previous)
    job.wait_until_up(2)
    job.process.send_signal(signal.Signals[sent])
    assert job.finish() == 128 + signal.Signals[sent]
    assert sorted(job.out.splitlines()) == [f"[{n}:0] {received} True" for n in ("chief", "ps")]


def test_a_user_signal_is_passed_on_and_stops_nothing(launch):
    job = launch(
        "--workers 2", "signal.signal(signal.SIGUSR1, lambda *_: sys.exit()); up(); idle()"
    )
    job.wait_until_up(2)
    job.process.send_signal(signal.SIGUSR1)
    assert job.finish() == 0


DEAF = """
signal.signal(signal.SIGTERM, signal.SIG_IGN)
signal.signal(signal.SIGINT, signal.SIG_IGN)
up(sleeper())
idle()
"""


def test_a_task_that_ignores_the_signal_is_killed_after_the_grace_period(launch):
    job = launch("--workers 1 --grace-secs 0.2", DEAF)
    job.wait_until_up(1)
    job.process.terminate()
    assert job.finish() == 143
    assert "chief:0 is still running after 0.2 s" in job.err


def test_a_second_ctrl_c_kills_at_once(launch):
    job = launch("--workers 1 --grace-secs 1000", DEAF)
    job.wait_until_up(1)
    job.process.send_signal(signal.SIGINT)
    assert "Received SIGINT" in job.process.stderr.readline()
    time.sleep(0.6)
    job.process.send_signal(signal.SIGINT)
    assert job.finish() == 130
    assert "Killing every task" in job.err


def test_nothing_outlives_a_launcher_that_is_killed(launch):
    job = launch("--workers 2", DEAF)
    job.wait_until_up(2)
    job.process.kill()
    assert job.finish() == -signal.SIGKILL


def test_the_evaluator_is_waited_for_and_a_server_that_never_ends_is_stopped(launch):
    job = launch(
        "--workers 1 --ps 1 --evaluator --grace-secs 0.1",
        """
        up(sleeper())
        if me == "ps0":
            idle()
        if me == "evaluator0":
            wait_for("chief0.up", "ps0.up")
            time.sleep(0.5)
            print("exported")
        """,
    )
    assert job.finish() == 0
    assert job.out == "[evaluator:0] exported\n"
    assert "Training is over" in job.err
