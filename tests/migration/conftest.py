import json

import pytest

from estimator import cli


@pytest.fixture
def command(capsys):
    """Runs `estimator` in this process. Returns its output, or its message if it has failed."""

    def run(*args, code=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as caught:
            cli.main(list(map(str, args)))
        output = capsys.readouterr()
        assert caught.value.code == code, output.err
        run.errors = output.err
        if code and not output.out:
            return output.err
        return json.loads(output.out) if "--json" in args else output.out

    return run
