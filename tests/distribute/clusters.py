"""Runs a function of `tasks.py` as each task of a real cluster, on loopback."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

PATIENCE_SECS = float(os.environ.get("CLUSTER_PATIENCE_SECS", 240))
ROOT = Path(__file__).parents[2]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECS
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def free_addresses():
    """Not from the ports that the system hands out, which a connection could take meanwhile."""
    for port in random.SystemRandom().sample(range(10_000, 20_000), 1000):
        with contextlib.suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            yield f"127.0.0.1:{port}"


class Cluster:
    """Tasks are named like "worker0". Each works in `folder`, and logs to a file there."""

    tasks = "tests.distribute.tasks"  # The module that has the programs.

    def __init__(self, folder, program, **jobs):
        self.folder, self.program, self.processes = folder, program, {}
        free = free_addresses()
        self.jobs = {job: [next(free) for _ in range(count)] for job, count in jobs.items()}

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.processes.values():
            if process.poll() is None:
                process.send_signal(signal.SIGUSR1)
                time.sleep(1)
        for name, process in self.processes.items():
            process.kill()
            process.wait()
            print(f"----- {name}\n{self.log(name)[-6000:]}")

    def start(self, *names):
        everyone = [f"{job}{i}" for job, tasks in self.jobs.items() for i in range(len(tasks))]
        for name in names or everyone:
            config = {"cluster": self.jobs, "task": {"type": name[:-1], "index": int(name[-1])}}
            path = os.pathsep.join([str(ROOT), *sys.path])
            with open(self.folder / f"{name}.log", "w") as log:
                self.processes[name] = subprocess.Popen(
                    [sys.executable, "-m", self.tasks, self.program, name],
                    cwd=self.folder,
                    env={**os.environ, "TF_CONFIG": json.dumps(config), "PYTHONPATH": path},
                    stdout=log,
                    stderr=log,
                )
        return self

    def wait(self, *names):
        """The exit codes of the named tasks, or of all."""
        return {name: self.processes[name].wait(PATIENCE_SECS) for name in names or self.processes}

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def report(self, name):
        """What a task has passed to `tasks.report`."""
        return json.loads((self.folder / f"{name}.json").read_text())
