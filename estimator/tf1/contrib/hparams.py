"""`tf.contrib.training.HParams`: named, typed settings that text and JSON can override."""

import json
import numbers
import re
from collections.abc import Iterator, Mapping
from typing import Any

_TARGET = re.compile(r"(?P<name>[a-zA-Z][\w.]*)(?:\[(?P<index>\d+)\])?\s*=\s*")
_LIST = re.compile(r"\[([^\]]*)\]")
_SCALAR = re.compile(r"[^,\[]*")
_SEPARATOR = re.compile(r",\s*|$")
_BOOLEANS = {"true": True, "True": True, "false": False, "False": False}

# What may be stored in a hyperparameter of each basic type. Other types take anything.
_ACCEPTED: dict[type, type | tuple[type, ...]] = {
    bool: bool,
    int: numbers.Integral,
    float: numbers.Number,
    str: (str, bytes),
    bytes: (str, bytes),
}


def parse_values(
    values: str, type_map: Mapping[str, type], ignore_unknown: bool = False
) -> dict[str, Any]:
    """Reads text such as `rate=0.1,sizes=[64,32],sizes_by_level[2]=8`.

    Args:
        values: Assignments, separated by commas. Booleans are `true`, `false` or a number.
        type_map: The type of each name. For a list, it is the type of the elements.
        ignore_unknown: Whether to skip the names that `type_map` lacks.

    Returns:
        For each name, a scalar, a list, or a dict from index to scalar.

    Raises:
        ValueError: If the text is malformed, sets something twice, has an unknown name, or has a
            value that is not of its name's type.
    """
    parsed: dict[str, Any] = {}
    for name, index, text in _assignments(values):
        if name not in type_map:
            if ignore_unknown:
                continue
            raise ValueError(
                f"{values!r} sets {name!r}, which is not a hyperparameter. "
                f"The known ones are: {', '.join(sorted(type_map))}."
            )
        if isinstance(text, list) and index is not None:
            raise ValueError(f"{name}[{index}] is one element, but {values!r} gives it a list.")
        place: Any
        place, key = (parsed, name) if index is None else (parsed.setdefault(name, {}), index)
        if not isinstance(place, dict) or key in place:
            raise ValueError(f"{values!r} sets {name!r} more than once. Keep one of the values.")
        if isinstance(text, list):
            place[key] = [_from_text(name, type_map[name], item) for item in text]
        else:
            place[key] = _from_text(name, type_map[name], text)
    return parsed


def _assignments(text: str) -> Iterator[tuple[str, int | None, str | list[str]]]:
    """Yields the name, the index if there is one, and the unconverted value of each assignment."""
    rest = text
    while rest:
        target = _TARGET.match(rest)
        value = target and (_LIST.match(rest, target.end()) or _SCALAR.match(rest, target.end()))
        end = value and _SEPARATOR.match(rest, value.end())
        if not (target and value and end):
            raise ValueError(
                f"Could not read the hyperparameters from {rest!r} onwards. "
                "Expected name=value or name=[value,value], with commas between them."
            )
        index = int(target["index"]) if target["index"] else None
        is_list = value.re is _LIST
        yield target["name"], index, re.findall("[^, ]+", value[1]) if is_list else value[0]
        rest = rest[end.end() :]


def _from_text(name: str, kind: type, text: str) -> Any:
    if kind is type(None):
        raise TypeError(
            f"Hyperparameter {name!r} was defined as None, so there is no type to read {text!r} "
            "as. Give it a default of the right type, or use set_hparam."
        )
    try:
        if kind is bool:
            return _BOOLEANS[text] if text in _BOOLEANS else bool(int(text))
        return kind(text)
    except ValueError:
        raise ValueError(
            f"Hyperparameter {name!r} is of type {kind.__name__}, but received {text!r}."
        ) from None


def _converted(name: str, kind: type, value: Any) -> Any:
    """`value` as a `kind`, where that loses nothing: an int may become a float, but not a bool."""
    if kind is type(None):
        return value
    accepted = next((types for base, types in _ACCEPTED.items() if issubclass(kind, base)), object)
    if not isinstance(value, accepted) or isinstance(value, bool) != (kind is bool):
        raise ValueError(
            f"Hyperparameter {name!r} is of type {kind.__name__}, but received {value!r}."
        )
    return value if type(value) is kind else kind(value)


class HParams:
    """Hyperparameters as attributes. Each keeps the type of its first value.

    Example:
        hparams = HParams(rate=0.1, sizes=[64, 32])
        hparams.parse("rate=0.3,sizes=[8]")

    Args:
        hparam_def: Not supported, because TensorFlow 2 has no `HParamDef` message. Leave it None.
        model_structure: Any object, to be returned by `get_model_structure`.
        **kwargs: The hyperparameters and their values.

    Raises:
        NotImplementedError: If `hparam_def` is given.
        ValueError: As for `add_hparam`.
    """

    def __init__(self, hparam_def: None = None, model_structure: Any = None, **kwargs: Any) -> None:
        if hparam_def:
            raise _no_protos("hparam_def")
        # Programs read these two attributes, and pickles hold them, under 1.15's names.
        self._hparam_types: dict[str, tuple[type, bool]] = {}
        self._model_structure = model_structure
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        """Defines a hyperparameter.

        Args:
            name: Its name.
            value: Its value, which also fixes its type. A list's type is that of its first element.

        Raises:
            ValueError: If the name is taken, or the value is an empty list.
        """
        if getattr(self, name, None) is not None:
            raise ValueError(
                f"The name {name!r} is taken. Choose another, or change its value with set_hparam."
            )
        is_list = isinstance(value, (list, tuple))
        if is_list and not value:
            raise ValueError(f"Hyperparameter {name!r} needs an element to take its type from.")
        self._hparam_types[name] = (type(value[0] if is_list else value), is_list)
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        """Changes a hyperparameter.

        Args:
            name: Its name.
            value: The new value, of its type.

        Raises:
            KeyError: If there is no such hyperparameter.
            ValueError: If the value is of another type.
        """
        if name not in self:
            raise KeyError(f"{name!r} is not a hyperparameter. Define it with add_hparam.")
        setattr(self, name, self._checked(name, value))

    def _checked(self, name: str, value: Any) -> Any:
        kind, is_list = self._hparam_types[name]
        if isinstance(value, list) != is_list:
            expected = "a list" if is_list else "a single value"
            raise ValueError(f"Hyperparameter {name!r} takes {expected}, but received {value!r}.")
        if is_list:
            return [_converted(name, kind, item) for item in value]
        return _converted(name, kind, value)

    def del_hparam(self, name: str) -> None:
        """Removes a hyperparameter, if it is there.

        Args:
            name: Its name.
        """
        if name in self:
            del self._hparam_types[name]
            delattr(self, name)

    def parse(self, values: str) -> "HParams":
        """Overrides hyperparameters from text such as `rate=0.3,sizes=[8,4]`.

        Args:
            values: The text, as for `parse_values`.

        Returns:
            This object.

        Raises:
            ValueError: If the text is malformed, or does not fit the hyperparameters.
        """
        types = {name: kind for name, (kind, _) in self._hparam_types.items()}
        return self.override_from_dict(parse_values(values, types))

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> "HParams":
        """Calls `set_hparam` for each item.

        Args:
            values_dict: New values, by name.

        Returns:
            This object.
        """
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def set_from_map(self, values_map: Mapping[str, Any]) -> "HParams":
        """An older name of `override_from_dict`.

        Args:
            values_map: New values, by name.

        Returns:
            This object.
        """
        return self.override_from_dict(values_map)

    def parse_json(self, values_json: str) -> "HParams":
        """Calls `set_hparam` for each member of a JSON object.

        Args:
            values_json: The JSON text.

        Returns:
            This object.
        """
        return self.override_from_dict(json.loads(values_json))

    def to_json(
        self,
        indent: int | None = None,
        separators: tuple[str, str] | None = None,
        sort_keys: bool = False,
    ) -> str:
        """Writes the hyperparameters as a JSON object.

        Args:
            indent: As for `json.dumps`.
            separators: As for `json.dumps`.
            sort_keys: As for `json.dumps`.

        Returns:
            The JSON text.
        """
        return json.dumps(self.values(), indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        """Returns a new dict of the hyperparameters."""
        return {name: getattr(self, name) for name in self._hparam_types}

    def get(self, key: str, default: Any = None) -> Any:
        """Looks a hyperparameter up.

        Args:
            key: Its name.
            default: The result if there is no such hyperparameter.

        Returns:
            Its value, or `default`.

        Raises:
            ValueError: If it exists and `default` is of another type.
        """
        if key not in self:
            return default
        if default is not None:
            self._checked(key, default)
        return getattr(self, key)

    def set_model_structure(self, model_structure: Any) -> None:
        """Stores an object beside the hyperparameters.

        Args:
            model_structure: Any object.
        """
        self._model_structure = model_structure

    def get_model_structure(self) -> Any:
        """Returns the object that was stored beside the hyperparameters."""
        return self._model_structure

    def to_proto(self, export_scope: str | None = None) -> None:
        """Is not supported.

        Args:
            export_scope: Unused.

        Raises:
            NotImplementedError: Always.
        """
        raise _no_protos("to_proto")

    @staticmethod
    def from_proto(hparam_def: object, import_scope: str | None = None) -> None:
        """Is not supported.

        Args:
            hparam_def: Unused.
            import_scope: Unused.

        Raises:
            NotImplementedError: Always.
        """
        raise _no_protos("from_proto")

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.values().items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"


def _no_protos(feature: str) -> NotImplementedError:
    return NotImplementedError(
        f"HParams' {feature} is not provided, because TensorFlow 2 has no HParamDef message. "
        "Use to_json and parse_json."
    )
