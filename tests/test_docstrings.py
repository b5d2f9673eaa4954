"""Every public callable describes itself well enough to be used from `help()` alone."""

import ast
import inspect
import re
import textwrap

import pytest

from tools.generate_api import constructor, parameters, public_objects

WITH_AN_EXAMPLE = """Estimator RunConfig train_and_evaluate DNNClassifier LinearClassifier
    DNNLinearCombinedClassifier model_to_estimator install load_predictor""".split()  # noqa: SIM905


def is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("tf_estimator_next")


def public_callables():
    """Our public functions and classes, and the public methods of those classes, once each."""
    found = {}
    for title, objects in public_objects().items():
        for name, value in objects.items():
            if not is_ours(value):
                continue
            found.setdefault(value, pytest.param(value, id=f"{title}.{name}"))
            for member, method in inspect.getmembers(value, inspect.isfunction):
                if inspect.isclass(value) and is_ours(method) and not member.startswith("_"):
                    found.setdefault(method, pytest.param(method, id=f"{name}.{member}"))
    return list(found.values())


def own_statements(function):
    """The nodes of a function's body, less those of the functions inside it."""
    waiting = list(ast.parse(textwrap.dedent(inspect.getsource(function))).body[0].body)
    while waiting:
        node = waiting.pop()
        yield node
        if not isinstance(node, (ast.FunctionDef, ast.Lambda, ast.ClassDef)):
            waiting.extend(ast.iter_child_nodes(node))


@pytest.mark.parametrize("value", public_callables())
def test_arguments_result_and_errors_are_described(value):
    text = inspect.getdoc(value)
    assert text, "There is no docstring."
    function = constructor(value)
    if not is_ours(function):
        return
    names = [name.partition("=")[0].lstrip("*") for name in parameters(function) if name != "*"]
    described = re.findall(r"^ +\**(\w+):", text, re.MULTILINE)
    assert [name for name in names if name not in described] == []
    statements = list(own_statements(function))
    if not inspect.isclass(value) and any(
        isinstance(node, (ast.Return, ast.Yield)) and node.value for node in statements
    ):
        assert re.search(r"\b(Returns|Yields)\b", text), "The result is not described."
    if any(isinstance(node, ast.Raise) for node in statements):
        assert re.search(r"\bRaises\b", text), "The errors are not described."


@pytest.mark.parametrize("name", WITH_AN_EXAMPLE)
def test_the_main_names_have_an_example(name):
    values = [objects[name] for objects in public_objects().values() if name in objects]
    assert re.search(rf"^ +.*\b{name}\(", inspect.getdoc(values[0]), re.MULTILINE)
