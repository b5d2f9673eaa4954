"""The public names have the kinds, signatures and members that they had on 2.15.

In `surface_2.15.json` an entry is `[kind, signature, name of its set of members]`, or the name of
an entry that is the same.
"""

import inspect
import json
import operator
from pathlib import Path

import pytest
import tensorflow as tf

import estimator
from tools import generate_api

SURFACE = json.loads(Path(__file__).with_name("surface_2.15.json").read_text())
ENTRIES = SURFACE["entries"]
ANYTHING = "(*args, **kwargs)"  # What a class with no constructor of its own shows.


def find(name):
    return operator.attrgetter(name.removeprefix("tf."))(tf)


def signature(function):
    """The signature less this package's additions, which must be keyword-only with defaults."""
    found = generate_api.parameters(function)
    if "*" in found:
        added = [text for text in found[found.index("*") + 1 :] if not text.startswith("**")]
        assert all("=" in text for text in added), f"{added} need defaults"
        found = [text for text in found if text not in ("*", *added)]
    return f"({', '.join(found)})"


def member(cls, name, expected):
    if not hasattr(cls, name):
        return "absent"
    if expected.startswith("="):
        return f"= {getattr(cls, name)!r}"
    return "attribute" if expected == "attribute" else signature(getattr(cls, name))


def public_names(prefix):
    module = find(prefix)
    for name in dir(module):
        if not name.startswith("_"):
            is_module = inspect.ismodule(getattr(module, name))
            yield from public_names(f"{prefix}.{name}") if is_module else [f"{prefix}.{name}"]


@pytest.mark.parametrize("name", ENTRIES)
def test_entry_is_as_on_2_15(name):
    entry = ENTRIES[name]
    kind, expected, members = ENTRIES[entry] if isinstance(entry, str) else entry
    value = find(name)

    assert inspect.isclass(value) == (kind != "function")
    assert hasattr(value, "_fields") == kind.endswith("namedtuple")
    assert value.__module__.startswith("tensorflow.") == kind.startswith("tensorflow")
    if kind.startswith("tensorflow"):
        return  # Its signatures are TensorFlow's to keep.
    constructor = generate_api.constructor(value)
    assert (signature(constructor) if constructor else ANYTHING) == expected
    wanted = SURFACE["members"].get(members, {})
    assert {key: member(value, key, text) for key, text in wanted.items()} == wanted


def test_there_are_158_names_and_no_others():
    roots = ["tf.estimator", "tf.compat.v1.estimator", "tf.keras.estimator"]
    assert sorted(name for root in roots for name in public_names(root)) == sorted(ENTRIES)
    assert len(ENTRIES) == 158


def test_the_package_offers_the_same_objects():
    for name in ENTRIES:
        if not name.startswith("tf.keras"):
            direct = name.replace("tf.compat.v1.estimator", "v1").removeprefix("tf.estimator.")
            assert operator.attrgetter(direct)(estimator) is find(name), name


def test_hooks_are_those_of_tensorflow():
    names = [name for name in dir(tf.estimator) if name.endswith("Hook")]
    assert len(names) == 11
    for name in names:
        assert getattr(tf.estimator, name) is getattr(tf.compat.v1.train, name)


def test_v1_model_to_estimator_defaults_to_the_saver_format():
    v2 = ENTRIES["tf.keras.estimator.model_to_estimator"][1]
    v1 = signature(tf.compat.v1.keras.estimator.model_to_estimator)
    assert v1 == v2.replace("='checkpoint'", "='saver'")


def test_stubs_are_current():
    for path, text in generate_api.stubs().items():
        assert (generate_api.ROOT / path).read_text() == text, "Run `make api`."


def test_api_reference_is_current():
    written = (generate_api.ROOT / "docs/api.md").read_text()
    assert written == generate_api.reference(), "Run `make api`."
