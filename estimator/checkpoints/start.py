"""Gives a new session its weights: from a checkpoint, or else from the initializers."""

import tensorflow as tf
from tensorflow.compat import v1

from . import choice, commit, files
from .restore import restore

log = tf.get_logger()


class Start:
    """Where the sessions of one call of train, evaluate or predict get their weights.

    Args:
        directory: The model's folder.
        named: The checkpoint to use instead of the newest sound one.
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

    def load(self, session: v1.Session, saver: v1.train.Saver) -> bool:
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
        if self._resuming:
            commit.clear_leftovers(self.directory)
        if self.load(session, scaffold.saver):
            if self._resuming and self.restored and isinstance(scaffold.saver, v1.train.Saver):
                commit.adopt(scaffold.saver, self.directory, self.restored)
            return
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
        session.run(scaffold.init_op, scaffold.init_feed_dict)
        if scaffold.init_fn:
            scaffold.init_fn(session)
