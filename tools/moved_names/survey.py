"""Lists the names of the TensorFlow that runs it. Python 3.7 runs this file too.

Usage: python survey.py OUTPUT.json

The output maps each module, public or internal, to its names. Each name has its `kind`, the `home`
module that defines it, its `parameters`, and the `public` paths of the same object.
"""

import contextlib
import importlib
import inspect
import json
import pkgutil
import re
import sys
from types import ModuleType

import tensorflow as tf

# Tests and tools do work when they are imported. Estimator and contrib have tables of their own.
SKIPPED = re.compile(
    r"_test(_|$)|\.test_|testing|tests|benchmark|combinations|examples|\.tools|\.estimator|"
    r"pywrap_tensorflow_internal|\._pywrap|\.api(\.|$)|\.lib_pywrap|dtensor|\.compiler\.mlir"
)
NOT_WALKED = {"compat.v1", "compat.v2", "contrib", "estimator", "raw_ops", "keras.estimator"}
NOT_WALKED |= {"python", "core", "tools", "compiler", "examples", "flags", "app.flags"}


def attributes(module):
    for name in dir(module):
        if not name.startswith("__"):
            # A lazy attribute may need a package that is not installed.
            with contextlib.suppress(ImportError, AttributeError):
                yield name, getattr(module, name)


def public_modules(module, root, path=""):
    yield ".".join(filter(None, [root, path])), module
    for name, value in attributes(module):
        below = f"{path}.{name}".lstrip(".")
        is_api = isinstance(value, ModuleType) and not name.startswith("_")
        if is_api and below not in NOT_WALKED and re.match("tensorflow|.*keras", value.__name__):
            is_wrapped = hasattr(value, "__path__") or name == "rnn_cell"
            if is_wrapped and below.count(".") < 4:
                yield from public_modules(value, root, below)


def internal_modules(name):
    try:
        module = importlib.import_module(name)
    except Exception as error:
        print(f"Passing over {name}: {error!r:.100}", file=sys.stderr)
        return
    yield name, module
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not SKIPPED.search(f"{name}.{child.name}"):
            yield from internal_modules(f"{name}.{child.name}")


def parameters(value):
    try:
        return list(inspect.signature(value).parameters)
    except (TypeError, ValueError):
        return []


def describe(value, public_paths):
    if isinstance(value, ModuleType):
        return {"kind": "module"}
    if not (inspect.isclass(value) or inspect.isfunction(value)):
        return {"kind": "value"}
    return {
        "kind": "class" if inspect.isclass(value) else "function",
        "home": str(value.__module__).replace("tensorflow_core", "tensorflow"),
        "name": value.__name__,
        "parameters": parameters(value),
        "public": public_paths.get(id(value), []),
    }


def main(output):
    if tf.__version__.startswith("1."):
        public = dict(public_modules(tf, "tensorflow.compat.v1"))
    else:
        public = dict(public_modules(tf.compat.v1, "tensorflow.compat.v1"))
        public.update(public_modules(tf, "tensorflow"))
    members = {name: dict(attributes(module)) for name, module in public.items()}
    public_paths = {}
    for module, names in members.items():
        for name, value in names.items():
            public_paths.setdefault(id(value), []).append(f"{module}.{name}")
    internal = dict(internal_modules("tensorflow.python"))
    if tf.__version__ not in ("1.15.5", "2.15.1"):
        internal.update(internal_modules("tf_keras.src"))
    members.update({name: dict(attributes(module)) for name, module in internal.items()})
    survey = {
        module: {name: describe(value, public_paths) for name, value in names.items()}
        for module, names in members.items()
    }
    with open(output, "w") as file:
        json.dump(survey, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
