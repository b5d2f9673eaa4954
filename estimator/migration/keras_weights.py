"""Fills a Keras 3 model from an Estimator's checkpoint."""

import collections
import difflib
from collections.abc import Collection, Mapping

import keras
import tensorflow as tf

from ..core import EstimatorV1
from ..paths import PathLike, as_text
from .variables import Checkpoint, Variable

_CANDIDATES_SHOWN = 5


def load_into_keras(
    model: keras.Layer,
    checkpoint: PathLike | EstimatorV1,
    name_map: Mapping[str, str | None] | None = None,
) -> dict[str, str]:
    """Sets every weight of a Keras 3 model from a checkpoint, or raises and sets none.

        estimator.load_into_keras(model, "model_dir", {"head": "dnn/logits"})

    A weight is matched by its `path`, with or without the model's name in front. A variable of
    that very name is taken. Failing that, one name must be the other with scopes added in front,
    as `dnn/hidden/kernel` is for `hidden/kernel`, and only one variable may fit. Shapes and order
    never decide a match.

    Args:
        model: A built Keras 3 model or layer.
        checkpoint: A model directory, a checkpoint in one, an export or an Estimator. Partitioned
            variables are joined.
        name_map: For weights with other names, the variable for a weight's path, or the scope for
            a layer's path. None leaves that weight or layer as it is. The longest key applies.

    Returns:
        The name of the variable that each weight got, by the weight's path.

    Raises:
        ValueError: If a weight has no variable, several, or one of another shape or type. The
            message lists each such weight with its candidates. Also if the model is not built,
            there is no checkpoint, or a key of `name_map` names nothing.
        TypeError: If `model` is not of Keras 3.
        RuntimeError: If eager execution is off.
        tf.errors.DataLossError: If the checkpoint is damaged.
    """
    require_eager("load_into_keras")
    _check_model(model)
    path = checkpoint.model_dir if isinstance(checkpoint, EstimatorV1) else checkpoint
    source = Checkpoint(as_text(path, "checkpoint"))
    variables = _by_name(source)
    matches = _Matcher(model, variables, name_map or {}).match(source.prefix)
    values = [(w, source.read(matches[w.path].name)) for w in model.weights if w.path in matches]
    for weight, value in values:
        weight.assign(value.astype(tf.as_dtype(weight.dtype).as_numpy_dtype))
    used = set(matches.values())
    if unused := [n for n, v in variables.items() if v not in used and not v.is_optimizer_state]:
        tf.get_logger().warning("No weight of the Keras model took these variables: %s", unused)
    return {path: variable.name for path, variable in matches.items()}


def require_eager(function: str) -> None:
    if not tf.executing_eagerly():
        raise RuntimeError(
            f"Keras 3 needs eager execution, which is off. Call `{function}` outside any graph, "
            "in a program that runs without `disable_v2_behavior` and without --tf1."
        )


def _check_model(model: keras.Layer) -> None:
    if not isinstance(model, keras.Layer):
        kind = f"{type(model).__module__}.{type(model).__name__}"
        raise TypeError(f"`model` must be a model or layer of Keras 3. Received: a {kind}")
    if not (model.built and model.weights):
        raise ValueError("`model` has no weights yet. Call it on one batch, which builds it.")
    counts = collections.Counter(weight.path for weight in model.weights)
    if repeated := [path for path, count in counts.items() if count > 1]:
        raise ValueError(
            f"Several weights of `model` have the path {repeated}. Give their layers names of "
            "their own, or load each inner model by a call of its own."
        )


def _by_name(source: Checkpoint) -> dict[str, Variable]:
    """The variables under their names in the graph or, where those repeat, under their keys."""
    names = source.original_names()
    counts = collections.Counter(names.values())
    return {
        names[key] if counts[names[key]] == 1 else key: variable
        for key, variable in source.variables.items()
    }


class _NoMatch(Exception):
    """A weight cannot be set. The message says why."""


class _Matcher:
    """Finds the variable for each weight of a model."""

    def __init__(
        self,
        model: keras.Layer,
        variables: Mapping[str, Variable],
        name_map: Mapping[str, str | None],
    ) -> None:
        self._model, self._variables, self._name_map = model, variables, name_map
        self._by_key = {variable.name: variable for variable in variables.values()}

    def match(self, prefix: str) -> dict[str, Variable]:
        weights = self._model.weights
        applying = {key for weight in weights for key, _ in self._entries(weight)}
        if stray := [key for key in self._name_map if key not in applying]:
            raise ValueError(
                f"The keys of `name_map` must be paths of weights or layers, but {stray} are not. "
                f"The weights are {[weight.path for weight in weights]}."
            )
        matches, problems = {}, []
        claims = collections.defaultdict(list)
        for weight in weights:
            try:
                if variable := self._variable_for(weight):
                    matches[weight.path] = variable
                    claims[variable].append(weight)
            except _NoMatch as problem:
                problems.append(f"{weight.path} {list(weight.shape)}: {problem}")
        for variable, rivals in claims.items():
            if len(rivals) > 1 and not all(map(self._entries, rivals)):
                paths = " and ".join(weight.path for weight in rivals)
                problems.append(f"{paths}: each of them could be {variable.name}.")
        if problems:
            raise ValueError(
                "\n  ".join([f"Nothing was loaded from {prefix}, because of:", *problems])
                + "\nIn `name_map`, give the variable for each of these weights, or None to leave "
                "the weight as it is."
            )
        return matches

    def _paths(self, weight: keras.Variable) -> list[str]:
        """Whether a path starts with the model's name depends on how the model was built."""
        return [weight.path, weight.path.removeprefix(f"{self._model.name}/")]

    def _entries(self, weight: keras.Variable) -> list[tuple[str, str]]:
        """The keys of the map that apply to a weight, each with the rest of the weight's path."""
        return [
            (key, path[len(scope) :])
            for key in self._name_map
            for path in self._paths(weight)
            if f"{path}/".startswith(f"{(scope := key.rstrip('/'))}/")
        ]

    def _variable_for(self, weight: keras.Variable) -> Variable | None:
        if entries := self._entries(weight):
            key, rest = min(entries, key=lambda entry: len(entry[1]))
            if (target := self._name_map[key]) is None:
                return None
            name = target.removesuffix(":0").rstrip("/") + rest
            if not (variable := self._variables.get(name) or self._by_key.get(name)):
                raise _NoMatch(f"there is no variable {name}. {self._candidates(weight, name)}")
        else:
            name = self._name_for(weight)
            variable = self._variables[name]
        if variable.shape != tuple(weight.shape):
            raise _NoMatch(
                f"{name} has the shape {list(variable.shape)}. {self._candidates(weight, name)}"
            )
        dtype = tf.as_dtype(weight.dtype)
        if variable.dtype != dtype and not (variable.dtype.is_floating and dtype.is_floating):
            raise _NoMatch(f"{name} is {variable.dtype.name}, and the weight is {dtype.name}.")
        return variable

    def _name_for(self, weight: keras.Variable) -> str:
        paths = self._paths(weight)
        if exact := [path for path in paths if path in self._variables]:
            return exact[0]
        names = [
            name
            for name in self._weight_names()
            if name.endswith(f"/{paths[-1]}") or paths[0].endswith(f"/{name}")
        ]
        if len(names) > 1:
            raise _NoMatch(f"it could be any of {', '.join(names)}.")
        if not names:
            raise _NoMatch(f"no variable has this name. {self._candidates(weight, paths[-1])}")
        return names[0]

    def _weight_names(self) -> Collection[str]:
        return [name for name, v in self._variables.items() if not v.is_optimizer_state]

    def _candidates(self, weight: keras.Variable, like: str) -> str:
        names = [n for n in self._weight_names() if self._variables[n].shape == tuple(weight.shape)]
        if not names:
            return "No variable has the weight's shape."
        closest = difflib.get_close_matches(like, names, _CANDIDATES_SHOWN, cutoff=0)
        more = f" and {len(names) - len(closest)} more" if len(names) > len(closest) else ""
        return f"Candidates of its shape: {', '.join(closest)}{more}."
