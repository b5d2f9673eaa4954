"""Runs a program in a Python of its own, for what happens at start-up or changes a process."""

import os
import subprocess
import sys
import textwrap


def write(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source))
    return path


def environment(**settings):
    unset = ("ESTIMATOR_DROPIN", "TF_USE_LEGACY_KERAS", "TF_CONFIG")
    return {**{k: v for k, v in os.environ.items() if k not in unset}, **settings}


def python(*args, cwd, code=0, **settings):
    """Runs `python ARGS`, checks its exit code and returns the finished process."""
    done = subprocess.run(
        [sys.executable, *map(str, args)],
        cwd=cwd,
        env=environment(**settings),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def program(folder, source, **settings):
    """Runs `source` as a script in `folder` and returns the words that it prints."""
    return python(write(folder / "main.py", source), cwd=folder, **settings).stdout.split()
