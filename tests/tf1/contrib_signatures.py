"""Describes signatures in the same words on TensorFlow 1.15 and here, and compares them."""

import inspect


def parameters(value):
    """Such as `["x", "rate=0.5", "**"]`. Defaults that are not plain values are written `=?`."""
    try:
        found = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    described = [_describe(parameter) for parameter in found]
    is_hidden_by_metaclass = described == ["*", "**"] and inspect.isclass(value)
    return parameters(value.__init__)[1:] if is_hidden_by_metaclass else described


def _describe(parameter):
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return "*" if parameter.kind is parameter.VAR_POSITIONAL else "**"
    if parameter.default is parameter.empty:
        return parameter.name
    is_plain = type(parameter.default) in (bool, int, float, str, type(None))
    return f"{parameter.name}={repr(parameter.default) if is_plain else '?'}"


def accepts(ours, theirs):
    """Whether `ours` starts with 1.15's parameters, and adds only optional ones."""
    named = [parameter for parameter in theirs if parameter not in ("*", "**")]
    extra = ours[len(named) :]
    starts_alike = len(ours) >= len(named) and all(
        expected in (found, found.partition("=")[0])
        for found, expected in zip(ours, named, strict=False)
    )
    return starts_alike and ("*" in theirs or all("=" in p or "*" in p for p in extra))
