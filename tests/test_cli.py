"""`estimator run` and the errors of the command line."""

import json
import sys
from pathlib import Path

import pytest

import estimator
from estimator import cli
from tests.dropin.processes import python, write

COMMAND = Path(sys.executable).with_name("estimator")


def test_run_gives_a_script_what_python_would(tmp_path):
    write(tmp_path / "job/estimator.py", "OWNER = 'user'")
    write(
        tmp_path / "job/train.py",
        """
        import json, os, sys
        from absl import app, flags
        import estimator

        flags.DEFINE_bool("legacy", False, "")
        flags.DEFINE_integer("workers", 0, "")

        def main(argv):
            seen = [estimator.OWNER, flags.FLAGS.legacy, flags.FLAGS.workers, argv[1:]]
            print(json.dumps([*seen, os.path.abspath(__file__), sys.path[0]]))
            return 7

        if __name__ == "__main__":
            app.run(main)
        """,
    )
    args = ["job/train.py", "--legacy", "--workers", "3", "--", "--help"]
    expected = json.loads(python(*args, cwd=tmp_path, code=7).stdout)
    assert expected[:4] == ["user", True, 3, ["--help"]]
    for command in [COMMAND], ["-m", "estimator"]:
        assert json.loads(python(*command, "run", *args, cwd=tmp_path, code=7).stdout) == expected


def test_run_takes_a_module_even_one_named_estimator(tmp_path):
    write(tmp_path / "estimator/__init__.py", "")
    write(tmp_path / "estimator/config.py", "import sys; print(__name__, *sys.argv[1:])")
    done = python(COMMAND, "run", "-m", "estimator.config", "-m", "x", cwd=tmp_path)
    assert done.stdout == "__main__ -m x\n"


def test_run_overrides_the_switch(tmp_path):
    source = "import importlib.util as u; print(bool(u.find_spec('tensorflow_estimator')))"
    script = write(tmp_path / "probe.py", source)
    assert python(script, cwd=tmp_path, ESTIMATOR_DROPIN="0").stdout == "False\n"
    assert python(COMMAND, "run", script, cwd=tmp_path, ESTIMATOR_DROPIN="0").stdout == "True\n"


@pytest.mark.parametrize("command", [["run"], ["launch", "--workers=1"]])
def test_legacy_reaches_the_processes_that_a_program_starts(tmp_path, command):
    child = "import inspect; print(inspect.getargspec.__module__)"
    source = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    script = write(tmp_path / "parent.py", source)
    done = python(COMMAND, *command, "--legacy", script, cwd=tmp_path)
    ours = "tf_estimator_next.dropin.removed_from_python"
    restored = "inspect" if sys.version_info < (3, 11) else ours
    assert done.stdout.split()[-1] == restored


def test_run_shows_the_script_s_exception(tmp_path):
    script = write(tmp_path / "broken.py", "raise KeyError('age')")
    assert "KeyError: 'age'" in python(COMMAND, "run", script, cwd=tmp_path, code=1).stderr


def exit_code(*args):
    with pytest.raises(SystemExit) as caught:
        cli.main(args)
    return caught.value.code


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        ([], "Expected one of run, check, launch, inspect, diff, predict"),
        (["train"], "received 'train'"),
        (["run"], "Expected a script"),
        (["run", "absent.py"], "'absent.py' does not exist"),
        (["run", "-m", "absent_module"], "No module named 'absent_module'"),
        (["run", "--fast", __file__], "'fast'"),
        (["launch", __file__], "Expected --workers"),
        (["launch", "--workers", "0", __file__], "--workers=0"),
        (["launch", "--workers", "two", __file__], "--workers=two"),
        (["launch", "--workers=1", "--ps=-1", __file__], "--ps=-1"),
        (["launch", "--workers=1", "--max_restarts=-1", __file__], "restarts=-1"),
        (["launch", "--workers=1", "--grace-secs=nan", __file__], "--grace-secs"),
        (["inspect"], "Expected one model directory"),
        (["inspect", "a", "b"], "['a', 'b']"),
    ],
)
def test_a_wrong_command_line_is_explained(args, complaint, tmp_path):
    error = python(COMMAND, *args, cwd=tmp_path, code=2).stderr
    assert complaint in error.splitlines()[0]
    assert "usage: estimator run" in error


@pytest.mark.parametrize(
    ("args", "shown"),
    [
        (["--help"], "estimator inspect MODEL_DIR"),
        (["--version"], estimator.__version__),
        (["run", "-h"], "Selects Keras 2"),
        (["launch", "--help"], "restarts the whole group"),
    ],
)
def test_help_and_version(args, shown, capsys):
    assert exit_code(*args) == 0
    assert shown in capsys.readouterr().out
