"""Writes `docs/api.md` and the type stubs from the drop-in's table and the objects it serves.

Usage: python tools/generate_api.py

`tests/test_surface.py` fails when those files differ from what this would write.
"""

import enum
import inspect
from collections.abc import Iterator
from pathlib import Path

from estimator.dropin.namespaces import children, entries, namespace, resolve
from estimator.dropin.table import TABLE

ROOT = Path(__file__).resolve().parent.parent
NOTICE = "Written by tools/generate_api.py (`make api`). Do not edit."

INTRODUCTION = f"""\
# API reference

<!-- {NOTICE} -->

Every public name, with its signature. `help()` on a name gives its full description. Parameters
after a `*` are this package's own, and `...` is a default that is an object.

| Written as | Is also |
|---|---|
| `tf.estimator.X` | `tf.compat.v2.estimator.X`, `estimator.X` |
| `tf.compat.v1.estimator.X` | `estimator.v1.X` |
"""

SECTIONS = {
    "tf.estimator": "v2",
    "tf.compat.v1.estimator": "v1",
    "tf.keras.estimator": "keras_v2",
    "tf.compat.v1.keras.estimator": "keras_v1",
    "tf.data.experimental": "data",
}


def walk(key: str) -> Iterator[tuple[str, object]]:
    """The dotted names and objects of a row and of the rows under it."""
    for name in sorted(entries(key)):
        yield name, getattr(namespace(key), name)
    for child in children(key):
        yield from ((f"{child}.{name}", value) for name, value in walk(f"{key}.{child}"))


def parameters(function: object) -> list[str]:
    """The parameters as source text, with no `self` and no annotations."""
    found = []
    for parameter in inspect.signature(function).parameters.values():
        text = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        if parameter.kind == parameter.KEYWORD_ONLY and not any(p[0] == "*" for p in found):
            found.append("*")
        default = parameter.default
        text += parameter.name
        if default is not parameter.empty:
            plain = isinstance(default, str | int | float | None) and not isinstance(
                default, enum.Enum
            )
            text += f"={default!r}" if plain else "=..."
        if parameter.name not in ("self", "cls", "_cls"):
            found.append(text)
    return found


def constructor(value: object) -> object:
    """The function whose parameters a call of `value` takes, or None if Python supplies it."""
    if not inspect.isclass(value):
        return value
    found = (vars(base).get(name) for base in value.__mro__ for name in ("__init__", "__new__"))
    functions = (getattr(candidate, "__func__", candidate) for candidate in found)
    return next(filter(inspect.isfunction, functions), None)


def _is_ours(value: object) -> bool:
    return value.__module__.startswith("tf_estimator_next")


def _is_tensorflows(value: object) -> bool:
    return (value.__module__ or "").startswith("tensorflow.")


def _call(name: str, value: object) -> str:
    function = constructor(value)
    if function and _is_tensorflows(function):  # Its parameters change with the release.
        return f"`{name}(...)`"
    return f"`{name}({', '.join(parameters(function))})`" if function else f"`{name}`"


def _summary(value: object) -> str:
    return " ".join((value.__doc__ or "").strip().partition("\n\n")[0].split())


def _members(cls: type, listed: set[object]) -> Iterator[str]:
    """What `cls` offers beyond its bases that have an entry of their own."""
    bases = [base for base in cls.__mro__[1:] if base in listed or _is_tensorflows(base)]
    inherited = {name for base in [*bases, tuple, Exception] for name in dir(base)}
    names = [n for n in dir(cls) if n[0] != "_" and n not in inherited]
    hidden = {*getattr(cls, "_fields", ()), *["export_savedmodel"] * (cls.__name__ == "Estimator")}
    names = [name for name in names if name not in hidden]
    methods = [name for name in names if inspect.isroutine(getattr(cls, name))]
    if bases:
        base = bases[0].__name__
        yield f"Subclass of `{'v1.' * base.endswith('V1')}{base.removesuffix('V1')}`."
    yield from (_call(name, getattr(cls, name)) for name in methods)
    if attributes := [f"`{name}`" for name in names if name not in methods]:
        yield f"Attributes: {', '.join(attributes)}"


def _section(title: str, objects: dict[str, object], listed: set[object]) -> Iterator[str]:
    yield f"## {title}\n"
    for name, value in objects.items():
        if _is_ours(value):
            yield f"- {_call(name, value)}<br>{_summary(value)}".removesuffix("<br>")
            if inspect.isclass(value):
                yield from (f"  - {line}" for line in _members(value, listed))
    if theirs := [f"`{name}`" for name, value in objects.items() if not _is_ours(value)]:
        yield f"\nTensorFlow's own classes, unchanged: {', '.join(theirs)}."
    yield ""


def _old_paths() -> Iterator[str]:
    yield "## Old module paths\n"
    yield (
        "These import under both `tensorflow_estimator.python.estimator` and "
        "`tensorflow.python.estimator`.\nOther internal names of 2.15 do not exist.\n"
    )
    yield "| Module | Names |\n|---|---|"
    for key in sorted(key for key in TABLE if key.startswith("old.") and TABLE[key]):
        yield f"| `{key[4:]}` | {', '.join(f'`{name}`' for name in sorted(entries(key)))} |"
    yield (
        "\n`tpu_config` and `tpu_estimator` also import from `tensorflow.python.tpu`. "
        "`tensorflow.python.distribute.estimator_training`\nhas "
        + " and ".join(f"`{name}`" for name in entries("estimator_training"))
        + "."
    )


def public_objects() -> dict[str, dict[str, object]]:
    """Every public object, by the title of its section and its name there."""
    sections = {title: dict(walk(key)) for title, key in SECTIONS.items()}
    recipes = resolve("subpackages", "recipes")
    sections["estimator"] = {
        name: getattr(namespace("package"), name)
        for name, (source, _) in sorted(entries("package").items())
        if source.startswith(".") and name not in entries("v2")
    }
    sections["estimator.recipes"] = {n: getattr(recipes, n) for n in sorted(recipes.__all__)}
    return sections


def reference() -> str:
    """The text of `docs/api.md`."""
    sections = public_objects()
    v2, v1 = sections["tf.estimator"], sections["tf.compat.v1.estimator"]
    own = {name: value for name, value in v1.items() if v2.get(name) is not value}
    sections["tf.compat.v1.estimator"] = own
    lines, listed = [INTRODUCTION], set()
    for title, objects in sections.items():
        listed.update(objects.values())
        heading, *rest = _section(title, objects, listed)
        if objects is own:
            absent = " and ".join(f"`{name}`" for name in v2 if name not in v1)
            heading += f"\nAll of `tf.estimator` but {absent}, with these changed or added.\n"
        lines += [heading, *rest]
    return "\n".join([*lines, *_old_paths(), ""])


def _stub(key: str, depth: int) -> str:
    """The stub of a row, for a file that is `depth` packages down."""
    lines = [f"from . import {child} as {child}" for child in children(key)]
    for name, (source, original) in sorted(entries(key).items()):
        if source in ("rows", "subpackages"):
            lines.append(f"from . import {name} as {name}")
        elif source.startswith("tf."):
            lines.append(f"from tensorflow.{source[3:]} import {name} as {name}")
        else:
            lines.append(f"from {'.' * depth}{source} import {original} as {original}")
            lines += [f"{name} = {original}"] * (name != original)
    lines += ["__version__: str"] * (key == "package")
    return "\n".join([f"# {NOTICE}", *lines, ""])


def stubs() -> dict[str, str]:
    """The paths and texts of the stubs, which show type checkers the names that load lazily."""
    found = {
        "estimator/__init__.pyi": _stub("package", 0),
        "estimator/experimental.pyi": _stub("v2.experimental", 0),
    }
    for key in (key for key in TABLE if key.partition(".")[0] == "v1"):
        path = key.replace(".", "/") + ("/__init__" if children(key) else "")
        found[f"estimator/{path}.pyi"] = _stub(key, path.count("/"))
    return found


def _write(path: str, text: str) -> None:
    (ROOT / path).parent.mkdir(exist_ok=True)
    (ROOT / path).write_text(text)


if __name__ == "__main__":
    for path, text in stubs().items():
        _write(path, text)
    _write("docs/api.md", reference())
