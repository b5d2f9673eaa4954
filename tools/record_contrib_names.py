"""Lists the modules and names of `tf.contrib`. Run it with the Python of TensorFlow 1.15.5.

It rewrites `estimator/tf1/contrib/names_1_15.json`, which `catalog.py` beside that file describes,
and `tests/tf1/contrib_signatures_1.15.json`, which has the parameters of the packages' callables.
"""

import importlib
import json
import sys
import types
from pathlib import Path

import tensorflow as tf

ROOT = Path(__file__).resolve().parents[1]
PREFIX = "tensorflow.contrib"
# Packages whose inner modules are listed even if importing the package does not load them.
SEARCHED = """cluster_resolver compiler crf cudnn_rnn data distribute estimator framework image
    layers lookup losses metrics opt predictor rnn seq2seq slim summary tensorboard tensorrt tpu
    training util"""
# Packages whose signatures are recorded.
COMPARED = """cluster_resolver crf cudnn_rnn data distribute eager estimator framework image layers
    learn lookup losses metrics nn opt predictor rnn seq2seq signal stateless summary tfprof tpu
    training util"""


def path_of(module):
    """`layers.python` for `tensorflow.contrib.layers.python`, and None outside contrib."""
    name = module.__name__.replace("tensorflow_core", "tensorflow")
    return name[len(PREFIX) + 1 :] if name.startswith(PREFIX) else None


def loaded_modules():
    root = Path(importlib.import_module(PREFIX).__file__).parent
    for package in SEARCHED.split():
        for file in sorted((root / package).rglob("*.py")):
            parts = file.relative_to(root).with_suffix("").parts
            if not any(word in part for part in parts for word in ("test", "example_", "examples")):
                try:
                    importlib.import_module(".".join((PREFIX, *parts)).replace(".__init__", ""))
                except Exception as error:
                    print(f"{file.relative_to(root)} cannot be imported: {error}")
    importlib.import_module(f"{PREFIX}.eager.python.tfe")
    found = {path_of(m): m for name, m in sys.modules.items() if name.startswith(PREFIX) and m}
    return {path: m for path, m in found.items() if path is not None and ".gen_" not in path}


def members(module):
    names = {*dir(module), *getattr(module, "__all__", ())}
    return {n: getattr(module, n) for n in names if n[:2] != "__" and hasattr(module, n)}


def belongs(name, value, module, path):
    """Whether an inner module offers `value`, as opposed to importing it for its own use."""
    origin = getattr(value, "__module__", None) or module.__name__
    return (
        name in getattr(module, "__all__", ())
        or origin.startswith(PREFIX)
        or origin.rpartition(".")[2] == path.rpartition(".")[2]
        or path.startswith("keras.")
    )


def main():
    modules = loaded_modules()
    catalog = {"names": {}, "exported": {}, "links": {}}
    for path, module in modules.items():
        package = path.partition(".")[0]
        public = members(getattr(tf.contrib, package, module))
        found = {**members(module), **public} if path == package else members(module)
        names, exported = [], []
        for name, value in sorted(found.items()):
            child = f"{path}.{name}".lstrip(".")
            if not isinstance(value, types.ModuleType):
                if getattr(value, "__module__", None) == "__future__":
                    continue
                if path != package and name in public and public[name] is value:
                    exported.append(name)
                elif path == package or belongs(name, value, module, path):
                    names.append(name)
            elif child not in modules and (hasattr(module, "__path__") or "python" not in path):
                if path_of(value) in modules:
                    catalog["links"][child] = path_of(value)
                elif path == package and not name.startswith("_"):
                    names.append(name)
        catalog["names"][path] = " ".join(names)
        if exported:
            catalog["exported"][path] = " ".join(exported)
    write("estimator/tf1/contrib/names_1_15.json", catalog)
    write("tests/tf1/contrib_signatures_1.15.json", signatures(modules))


def signatures(modules):
    sys.path.insert(0, str(ROOT))
    from tests.tf1.contrib_signatures import parameters

    packages = {name: getattr(tf.contrib, name, None) for name in COMPARED.split()}
    packages.update({path: m for path, m in modules.items() if path.startswith("slim.python.")})
    return {
        f"{path}.{name}": ", ".join(parameters(value))
        for path, module in packages.items()
        for name, value in members(module).items()
        if name[0] != "_" and parameters(value) is not None
    }


def write(path, content):
    (ROOT / path).write_text(json.dumps(content, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
