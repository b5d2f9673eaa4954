"""A test rule that runs one pytest file. Bazel's own py_test would download a toolchain."""

_SCRIPT = """#!/bin/sh
: "${VIRTUAL_ENV:?is not set. Run 'make venv' and '. .venv/bin/activate' first.}"
exec "$VIRTUAL_ENV/bin/python" -m pytest -p no:cacheprovider \\
    --junitxml="$XML_OUTPUT_FILE" %s "$@"
"""

def _pytest_test(ctx):
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(script, _SCRIPT % ctx.file.src.short_path, is_executable = True)
    return DefaultInfo(executable = script, runfiles = ctx.runfiles([ctx.file.src] + ctx.files.data))

pytest_test = rule(
    implementation = _pytest_test,
    test = True,
    attrs = {
        "src": attr.label(allow_single_file = [".py"], mandatory = True),
        "data": attr.label_list(allow_files = True),
    },
)
