"""Chooses the checkpoint that a method of an Estimator reads, even from within a training hook."""

from ..checkpoints import weight_source
from ..loop.hooks.save_in_flight import wait_for_own_saves
from ..paths import PathLike


def choose_checkpoint(model_dir: str, checkpoint_path: PathLike | None) -> str | None:
    """The checkpoint that was named, or else the newest, once any background save is over."""
    wait_for_own_saves()
    return weight_source.choose_checkpoint(model_dir, checkpoint_path)
