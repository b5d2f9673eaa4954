"""Installs patches while any graph is being built, and removes them afterwards.

A patch's *handler* is a function `handler(build, original, *args, **kwargs)`. It runs in place of
`original` only in a thread whose default graph is being built. Other threads, and eager code, get
the original behaviour even while the patch is installed.
"""

import contextlib
import dataclasses
import functools
import inspect
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from .._tf import keras as private
from .._tf import keras_lookup
from ..import_hooks import after_import
from .build import GraphBuild, current_build

Handler = Callable[..., Any]

_OLDEST_KERAS_3 = (3, 8)
_INHERITED = object()


def with_handler(original: Callable, handler: Handler) -> Callable:
    """Returns a function that calls `handler` during a build, and `original` at other times."""

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        if build := current_build():
            return handler(build, original, *args, **kwargs)
        return original(*args, **kwargs)

    # Keras inspects arguments with `getfullargspec`, which ignores `functools.wraps`.
    vars(patched)["__signature__"] = inspect.signature(original)
    return patched


def method(handler: Handler) -> Callable[[Callable], Callable]:
    """The replacement for a method or function."""
    return lambda original: with_handler(original, handler)


def getter(handler: Handler) -> Callable[[property], property]:
    """The replacement for a property whose reads go to `handler`."""
    return lambda original: original.getter(with_handler(original.__get__, handler))


def setter(handler: Handler) -> Callable[[property], property]:
    """The replacement for a property whose writes go to `handler`."""
    return lambda original: original.setter(with_handler(original.__set__, handler))


@dataclasses.dataclass(frozen=True)
class Patch:
    """One attribute that is replaced during a build.

    Attributes:
        target: The attribute, as `module:name.name`.
        replacement: Makes the new attribute from the original one.
        reason: What would go wrong without the patch.
    """

    target: str
    replacement: Callable[[Any], object]
    reason: str


@dataclasses.dataclass(frozen=True)
class Feature:
    """A part of Keras, with the patches that it needs. They are installed together or not at all.

    Attributes:
        name: What an error message calls the feature.
        package: "keras", "tf_keras" or "tensorflow". The patches wait until it has been imported.
        entry_point: A public method that every use of the feature calls. If a name that the
            feature needs has moved, this method raises an error that says so.
        patches: The patches.
        also_needs: Private names that the handlers use but do not patch.
        is_needed: Whether a call of `entry_point` would need the patches at this moment.
    """

    name: str
    package: str
    entry_point: str
    patches: Sequence[Patch]
    also_needs: Sequence[str] = ()
    is_needed: Callable[[GraphBuild], bool] = lambda build: True


class Patcher:
    """Keeps the patches of some features installed for as long as any thread needs them."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self._lock = threading.RLock()
        self._users = 0
        self._watched_packages: set[str] = set()
        self._imported_packages: set[str] = set()
        self._patched_packages: set[str] = set()
        self._undo = contextlib.ExitStack()

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Patches the packages that are imported, and any that the `with` block imports."""
        # This may wait for another thread's import, whose callback needs the lock.
        for package in {feature.package for feature in self._features} - self._watched_packages:
            after_import(package, functools.partial(self._on_import, package))
            self._watched_packages.add(package)
        try:
            with self._lock:
                self._users += 1
                self._patch_imported_packages()
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._patched_packages.clear()
                    self._undo.close()

    def _on_import(self, package: str) -> None:
        with self._lock:
            self._imported_packages.add(package)
            if self._users:
                self._patch_imported_packages()

    def _patch_imported_packages(self) -> None:
        for package in self._imported_packages - self._patched_packages:
            self._patched_packages.add(package)
            for patch in _patches_for(package, self._features):
                self._undo.enter_context(_applied(patch))


def _patches_for(package: str, features: Sequence[Feature]) -> list[Patch]:
    """The patches that suit the installed release of `package`."""
    if package == "keras":
        keras = sys.modules["keras"]
        version = tuple(map(int, keras.__version__.split(".")[:2]))
        if version < (3,) or keras.backend.backend() != "tensorflow":
            return []
        if version < _OLDEST_KERAS_3:
            target = f"{private.WEIGHT_CLASS}.__init__"
            return [Patch(target, method(_refuse_old_keras), "The patches need a later Keras.")]
    patches: list[Patch] = []
    for feature in features:
        if feature.package == package:
            patches += _patches_or_refusal(feature)
    return patches


def _refuse_old_keras(*args: object, **kwargs: object) -> NoReturn:
    raise ImportError(
        f"Keras {sys.modules['keras'].__version__} would train wrongly in an Estimator. Install "
        "Keras 3.8 or later, or use Keras 2: start the program with `estimator run --legacy`."
    )


def _patches_or_refusal(feature: Feature) -> Sequence[Patch]:
    """The feature's patches or, if a name has moved, one patch that makes the feature fail."""
    names = [*(patch.target for patch in feature.patches), *feature.also_needs]
    missing = [name for name in names if not keras_lookup.exists(name)]
    if not missing:
        return feature.patches
    if not keras_lookup.exists(feature.entry_point):
        return []  # No program can use the feature, so there is nothing to refuse.

    def refuse(build: GraphBuild, original: Callable, *args: Any, **kwargs: Any) -> Any:
        if feature.is_needed(build):
            raise keras_lookup.moved_name_error(feature.name, missing[0])
        return original(*args, **kwargs)

    return [Patch(feature.entry_point, method(refuse), f"{missing[0]} has moved.")]


@contextlib.contextmanager
def _applied(patch: Patch) -> Iterator[None]:
    module, path = patch.target.split(":")
    owner_path, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(f"{module}:{owner_path}")
    previous = vars(owner).get(name, _INHERITED)
    replacement = patch.replacement(getattr(owner, name))
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        # If the program has patched the same attribute meanwhile, its patch stays.
        if vars(owner).get(name) is replacement:
            if previous is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, previous)
