"""The checkpoint functions of `tf.contrib.framework`, under 1.15's names for their arguments."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from tensorflow.compat import v1


def load_checkpoint(filepattern: str) -> Any:
    """Opens a checkpoint.

    Args:
        filepattern: The checkpoint, or a folder whose latest one is meant.

    Returns:
        A `CheckpointReader`.
    """
    return v1.train.load_checkpoint(filepattern)


def list_variables(checkpoint_dir: str) -> list[tuple[str, list[int]]]:
    """Lists what a checkpoint holds.

    Args:
        checkpoint_dir: The checkpoint, or a folder whose latest one is meant.

    Returns:
        Each variable's name and shape.
    """
    return v1.train.list_variables(checkpoint_dir)


def load_variable(checkpoint_dir: str, name: str) -> np.ndarray:
    """Reads one variable.

    Args:
        checkpoint_dir: The checkpoint, or a folder whose latest one is meant.
        name: The variable's name there.

    Returns:
        Its value.
    """
    return v1.train.load_variable(checkpoint_dir, name)


def init_from_checkpoint(checkpoint_dir: str, assignment_map: Mapping[str, Any]) -> None:
    """Has variables take their initial values from a checkpoint.

    Args:
        checkpoint_dir: The checkpoint, or a folder whose latest one is meant.
        assignment_map: As for `tf.compat.v1.train.init_from_checkpoint`.
    """
    v1.train.init_from_checkpoint(checkpoint_dir, assignment_map)
