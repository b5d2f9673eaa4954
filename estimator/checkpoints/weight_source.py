"""Gives a new session its weights: from a checkpoint, or else from the initializers."""

import tensorflow as tf
from tensorflow.compat import v1

from .. import storage
from ..paths import PathLike, as_text
from . import choice, commit, files, health
from .rereading import run_rereading
from .restore import restore

log = tf.get_logger()


class WeightSource:
    """Where the sessions of one call of train, evaluate or predict get their weights.

    Args:
        directory: The model's folder.
        named: The checkpoint to use. By default, the newest one that is not damaged.
        resuming: Whether the session goes on to save checkpoints in `directory`.

    Attributes:
        restored: The checkpoint that the latest session started from, if any.
    """

    def __init__(self, directory: str, named: str | None = None, *, resuming: bool = False) -> None:
        self.directory = directory
        self.restored: str | None = None
        self._named = named
        self._resuming = resuming

    def has_checkpoint(self) -> bool:
        return bool(self._named) or choice.has_checkpoint(self.directory)

    def first_choice(self) -> str | None:
        """The checkpoint that `restore` would try first."""
        return self._named or choice.current(self.directory)

    def restore(self, session: v1.Session, saver: v1.train.Saver) -> bool:
        """Restores the chosen checkpoint. Returns False when there is none."""

        def attempt(prefix: str) -> str:
            if loaded_models := session.graph.get_collection("saved_model_initializers"):
                session.run(loaded_models)
            restore(session, saver, prefix)
            return prefix

        self.restored = choice.use(self.directory, attempt, self._named)
        return self.restored is not None

    def initialize(self, session: v1.Session, scaffold: v1.train.Scaffold) -> None:
        """Restores the chosen checkpoint, or runs the scaffold's `init_op` and `init_fn`."""
        if not self.restore(session, scaffold.saver):
            self._warn_about_initial_weights()
            run_initializers(session, scaffold)
        elif self._resuming and self.restored:
            commit.adopt(scaffold.saver, self.directory, self.restored)

    def _warn_about_initial_weights(self) -> None:
        if choice.has_checkpoint(self.directory):
            return  # The caller asked for the initial weights.
        if unlisted := files.on_disk(self.directory):
            log.warning(
                "Starting from initial weights, because %s has no `checkpoint` file, though it "
                "holds checkpoints. To use the newest, create that file with the line: "
                'model_checkpoint_path: "%s"',
                self.directory,
                unlisted[-1],
            )
        elif not self._resuming:
            log.warning(
                "There is no checkpoint in %s, so the weights are the model's initial ones. "
                "Unless it loads its own, train first or check `model_dir`.",
                self.directory,
            )


class InitialWeights(WeightSource):
    """Runs the initializers, whatever the folder holds."""

    def restore(self, session: v1.Session, saver: v1.train.Saver) -> bool:
        return False


class NewestCheckpoint(str):
    """The path of a checkpoint that was chosen because it was the newest, not named by the user.

    Damage may show only when a checkpoint is restored. Another checkpoint may then take the place
    of this one, whereas one that the user named has no substitute.
    """


def choose_checkpoint(directory: str, checkpoint_path: PathLike | None) -> str | None:
    """`checkpoint_path` if it is given, or else the newest checkpoint in `directory`, if any."""
    storage.check_scheme(directory)
    if checkpoint_path:
        return as_text(checkpoint_path, "checkpoint_path")
    current = choice.current(directory)
    if current and not health.quick_check(current):
        return NewestCheckpoint(current)
    # Damaged checkpoints are passed over in silence here, because the restore warns about them.
    prefixes, _ = choice.candidates(directory)
    intact = (prefix for prefix in prefixes if not health.quick_check(prefix))
    newest = next(intact, None) or choice.latest(directory)  # That raises if all are damaged.
    return NewestCheckpoint(newest) if newest else None


def weights_from(directory: str, checkpoint: PathLike | None) -> WeightSource:
    """The source that restores what `choose_checkpoint` returned."""
    if not checkpoint:
        return InitialWeights(directory)
    if isinstance(checkpoint, NewestCheckpoint):
        return WeightSource(directory)
    return WeightSource(directory, as_text(checkpoint, "checkpoint_path"))


def run_initializers(session: v1.Session, scaffold: v1.train.Scaffold) -> None:
    """Gives the variables their initial values, as the scaffold says."""
    run_rereading(session, scaffold.init_op, scaffold.init_feed_dict)
    if scaffold.init_fn:
        scaffold.init_fn(session)
