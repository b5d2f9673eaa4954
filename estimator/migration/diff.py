"""Compares two checkpoints, holding one pair of variables in memory at a time."""

import collections
import dataclasses
import difflib
import itertools
import operator
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from .variables import Checkpoint, Variable

# How many of a variable's values are kept while looking for its new name.
_SAMPLE_SIZE = 64
_CHUNK_SIZE = 1 << 20


@dataclasses.dataclass(frozen=True)
class Distance:
    """How far two arrays of one size are apart.

    Attributes:
        differing: How many values differ by more than the tolerance. NaN equals NaN.
        largest: The largest absolute difference, or None for strings.
        relative: The norm of the difference over that of the larger array, or None for strings.
    """

    differing: int
    largest: float | None = None
    relative: float | None = None


@dataclasses.dataclass(frozen=True)
class Pair:
    """One variable as the two checkpoints have it.

    Attributes:
        a: The variable in the first checkpoint.
        b: The variable in the second.
        distance: None if the values cannot be compared, as when their numbers differ.
        transposed: Whether `b` was transposed for the comparison.
    """

    a: Variable
    b: Variable
    distance: Distance | None
    transposed: bool = False

    @property
    def changes(self) -> list[str]:
        found = {
            "renamed": self.a.name != self.b.name,
            "reshaped": self.a.shape != self.b.shape,
            "retyped": self.a.dtype != self.b.dtype,
            "values": bool(self.distance and self.distance.differing),
        }
        return [change for change, applies in found.items() if applies]


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Every variable of two checkpoints, either paired or not."""

    pairs: list[Pair]
    only_in_a: list[Variable]
    only_in_b: list[Variable]

    @property
    def same(self) -> bool:
        return not (self.only_in_a or self.only_in_b or any(pair.changes for pair in self.pairs))


def compare(
    a: Checkpoint, b: Checkpoint, *, tolerance: float = 0.0, weights_only: bool = False
) -> Comparison:
    """Pairs the variables of two checkpoints, and measures how far each pair is apart.

    Args:
        a: The first checkpoint.
        b: The second checkpoint.
        tolerance: The largest absolute difference at which two values count as equal.
        weights_only: Whether to leave out the optimizer's state and the global step.

    Returns:
        The pairs, and the variables that are left over on each side.
    """

    def wanted(checkpoint: Checkpoint) -> dict[str, Variable]:
        variables = checkpoint.variables.items()
        return {name: v for name, v in variables if not (weights_only and v.is_optimizer_state)}

    left, right = wanted(a), wanted(b)
    pairs = []

    def add(pair: Pair) -> None:
        pairs.append(pair)
        del left[pair.a.name], right[pair.b.name]

    for name in [name for name in left if name in right]:
        add(_pair(a, left[name], b, right[name], tolerance))
    for old, new in _similar_values(a, list(left.values()), b, list(right.values()), tolerance):
        if old.name in left and new.name in right:
            pair = _pair(a, old, b, new, tolerance)
            if pair.distance and not pair.distance.differing:
                add(pair)
    for old, new in _moved_to_another_scope(list(left.values()), list(right.values())):
        add(_pair(a, old, b, new, tolerance))
    pairs.sort(key=lambda pair: pair.a.name)
    return Comparison(pairs, list(left.values()), list(right.values()))


def _pair(a: Checkpoint, old: Variable, b: Checkpoint, new: Variable, tolerance: float) -> Pair:
    dtypes = {old.dtype, new.dtype}
    if old.size != new.size or tf.variant in dtypes or (tf.string in dtypes and len(dtypes) > 1):
        return Pair(old, new, None)
    x, y = a.read(old.name), b.read(new.name)
    distance = _distance(x, y, tolerance)
    if distance.differing and x.shape != y.shape and x.shape == y.T.shape:
        turned = _distance(x, y.T, tolerance)
        if turned.differing < distance.differing:
            return Pair(old, new, turned, transposed=True)
    return Pair(old, new, distance)


def _distance(x: np.ndarray, y: np.ndarray, tolerance: float) -> Distance:
    x, y = x.ravel(), y.ravel()
    if x.dtype.kind in "OS":
        return Distance(int(np.count_nonzero(x != y)))
    differing, largest, squares = 0, 0.0, np.zeros(3)
    for start in range(0, x.size, _CHUNK_SIZE):
        p, q = x[start : start + _CHUNK_SIZE], y[start : start + _CHUNK_SIZE]
        gaps = _gaps(p, q)
        differing += int(np.count_nonzero(~(gaps <= tolerance)))
        largest = float(np.maximum(largest, gaps.max()))
        sizes = (np.nan_to_num(np.abs(_widened(values)), posinf=0) for values in (p, q))
        squares += [np.square(values).sum() for values in (gaps, *sizes)]
    scale = squares[1:].max()
    return Distance(differing, largest, float(np.sqrt(squares[0] / scale)) if scale else largest)


def _gaps(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The absolute differences. They are NaN where just one side is."""
    if x.dtype.kind in "iu" and y.dtype.kind in "iu":  # A float cannot hold every large integer.
        return np.abs(x.astype(object) - y.astype(object)).astype(np.float64)
    x, y = _widened(x), _widened(y)
    with np.errstate(invalid="ignore"):
        return np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0.0, np.abs(x - y))


def _widened(values: np.ndarray) -> np.ndarray:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def _similar_values(
    a: Checkpoint,
    left: Sequence[Variable],
    b: Checkpoint,
    right: Sequence[Variable],
    tolerance: float,
) -> Iterator[tuple[Variable, Variable]]:
    """The pairs of one shape that agree in a sample of their values, the closest names first."""
    olds, news = _numeric_by_shape(left), _numeric_by_shape(right)
    for shape in olds.keys() & news.keys():
        samples = np.stack([_sample(b.read(new.name)) for new in news[shape]])
        candidates = []
        for old in olds[shape]:
            values = a.read(old.name)
            # That two variables are all zeros, say, is no sign that they are the same one.
            is_constant = bool((values == values.flat[0]).all())
            for index in np.flatnonzero((_gaps(_sample(values), samples) <= tolerance).all(1)):
                new = news[shape][index]
                if _shared_ending(old, new) or not is_constant:
                    candidates.append((old, new))
        yield from sorted(candidates, key=lambda pair: _likeness(*pair), reverse=True)


def _moved_to_another_scope(
    left: Sequence[Variable], right: Sequence[Variable]
) -> Iterator[tuple[Variable, Variable]]:
    """The pairs of one shape in which one name is the other with a scope added or replaced."""
    olds, news = _numeric_by_shape(left), _numeric_by_shape(right)
    pairs = [
        (old, new)
        for shape in olds.keys() & news.keys()
        for old in olds[shape]
        for new in news[shape]
        if _is_moved(old, new)
    ]
    uses = collections.Counter(variable for pair in pairs for variable in pair)
    return ((old, new) for old, new in pairs if uses[old] == uses[new] == 1)


def _is_moved(old: Variable, new: Variable) -> bool:
    parts = min(old.name.count("/"), new.name.count("/")) + 1
    return _shared_ending(old, new) >= min(parts, max(2, parts - 1))


def _numeric_by_shape(variables: Sequence[Variable]) -> dict[tuple[int, ...], list[Variable]]:
    groups = collections.defaultdict(list)
    for variable in variables:
        if variable.bytes:
            groups[variable.shape].append(variable)
    return groups


def _sample(values: np.ndarray) -> np.ndarray:
    return _widened(values.ravel()[:: max(1, values.size // _SAMPLE_SIZE)])


def _shared_ending(old: Variable, new: Variable) -> int:
    """How many parts, between slashes, the two names share at their ends."""
    matches = map(operator.eq, old.name.split("/")[::-1], new.name.split("/")[::-1])
    return len(list(itertools.takewhile(bool, matches)))


def _likeness(old: Variable, new: Variable) -> tuple[int, float]:
    return _shared_ending(old, new), difflib.SequenceMatcher(None, old.name, new.name).quick_ratio()
