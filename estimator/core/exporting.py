"""Chooses what an export holds: its modes, its features and its checkpoint."""

from collections.abc import Callable, Mapping

from ..export.saved_model import Assets, InputReceiver
from ..paths import PathLike
from ..spec import ModeKeys, Nest
from .checkpoint import choose_checkpoint
from .warm_start import WarmStartSettings, source_checkpoint

__all__ = ["Assets", "ReceiverFn", "checkpoint_to_export", "features_of", "modes_to_export"]

ReceiverFn = Callable[[], InputReceiver]

# The first graph supplies the variables of all. Training has the most, so it comes first.
_MODES = (ModeKeys.TRAIN, ModeKeys.EVAL, ModeKeys.PREDICT)


def modes_to_export(receiver_fns: Mapping[str, ReceiverFn]) -> list[str]:
    """The modes that have a receiver function, in the order in which their graphs are added."""
    modes = [mode for mode in _MODES if receiver_fns.get(mode)]
    if not modes:
        raise ValueError(
            f"An export needs an input receiver function for one of the modes {_MODES}. "
            f"Received: {dict(receiver_fns)}"
        )
    return modes


def checkpoint_to_export(
    model_dir: str, checkpoint_path: PathLike | None, warm_start: WarmStartSettings | None
) -> str:
    """The checkpoint that was named, or else the newest, or else that of the warm start."""
    if checkpoint := choose_checkpoint(model_dir, checkpoint_path):
        return checkpoint
    if warm_start:
        return source_checkpoint(warm_start)
    raise ValueError(
        f"There is no checkpoint to export in {model_dir}. Train first, or give `checkpoint_path`."
    )


def features_of(receiver: InputReceiver) -> Nest:
    """The features of what a receiver function returned. Raises if that is not a receiver."""
    if not (hasattr(receiver, "features") and hasattr(receiver, "receiver_tensors")):
        raise ValueError(
            f"An input receiver function must return a ServingInputReceiver. Received: {receiver!r}"
        )
    return receiver.features
