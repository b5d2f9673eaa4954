"""Looks up private Keras names, and reports one that a release of Keras has moved."""

import importlib.metadata
import pkgutil
import sys
from typing import Any

import tensorflow as tf

_TESTED_RELEASES = "Keras 3.8 to 3.16, or the tf-keras of TensorFlow 2.16 to 2.22"


def moved_name_error(feature: str, name: str) -> RuntimeError:
    """The error for a `feature` that cannot work because Keras lacks `name`."""
    installed = [
        f"{package} {sys.modules[package].__version__}"
        for package in ("keras", "tf_keras")
        if sys.modules.get(package)
    ]
    return RuntimeError(
        f"{feature} needs {name.replace(':', '.')}, which the installed Keras does not have. "
        f"Installed: {', '.join(installed)}, tensorflow {tf.__version__} and tf-estimator-next "
        f"{_own_version()}. Upgrade tf-estimator-next, or install {_TESTED_RELEASES}."
    )


def _own_version() -> str:
    try:
        return importlib.metadata.version("tf-estimator-next")
    except importlib.metadata.PackageNotFoundError:
        return "(run from source)"


def exists(name: str) -> bool:
    """Whether a name of the form `module:attribute.attribute` can be found."""
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


def resolve(name: str, feature: str) -> Any:
    """Returns the object called `module:attribute`, without which `feature` cannot work."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise moved_name_error(feature, name) from error


def attribute(owner: object, name: str, feature: str) -> Any:
    """Returns a private attribute of a Keras object, without which `feature` cannot work."""
    try:
        return getattr(owner, name)
    except AttributeError as error:
        raise moved_name_error(feature, f"{type(owner).__name__}.{name}") from error
