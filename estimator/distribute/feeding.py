"""Deals the batches of one plain iterator to a worker's replicas."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.session import add_control_input
from ..graphs import Slot

log = tf.get_logger()


class ReplicaFeed(v1.train.SessionRunHook):
    """Takes one batch for each replica at every step. As a hook, it starts the iterator.

    No replica gets its batch until all have one, so a step either runs whole or not at all.

    Attributes:
        batches: The replicas' batches, in the order of the dataset.
        leftovers: How many batches were taken for a step that the input could not fill.
        other_feeds: Returns what hooks fed to that step.
    """

    def __init__(self, dataset: Any, replicas: int) -> None:
        self.leftovers = 0
        self.other_feeds: Callable[[], dict[Any, Any]] = dict
        self._updates: Sequence[Any] = ()
        self._taken: list[Any] = []
        self._marks: list[tf.Operation] = []
        with tf.device("/cpu:0"), tf.name_scope("replica_feed"):
            iterator = _iterator(dataset)
            count = Slot(tf.int32)
            self._count = count.read()
            self._start = [iterator.initializer, count.write(0)]
            for replica in range(replicas):
                with tf.control_dependencies(self._marks[-1:]):
                    self._taken.append(iterator.get_next())
                with tf.control_dependencies(_tensors(self._taken[-1])):
                    self._marks.append(count.write((replica + 1) % replicas))
            with tf.control_dependencies(self._marks[-1:]):
                self.batches = tf.nest.map_structure(_identity, self._taken, expand_composites=True)

    def finish_with(self, updates: Sequence[Any]) -> None:
        """Has batches that are left over run through their own replica's op in `updates`."""
        self._updates = updates
        self._kept = []
        with tf.device("/cpu:0"), tf.name_scope("replica_feed"):
            for taken, mark in zip(self._taken[:-1], self._marks, strict=False):
                slots = [Slot(tensor.dtype) for tensor in _tensors(taken)]
                for slot, tensor in zip(slots, _tensors(taken), strict=True):
                    add_control_input(mark, slot.write(tensor))
                self._kept.append([slot.read() for slot in slots])

    def after_create_session(self, session: v1.Session, coord: object) -> None:
        session.run(self._start)

    def end(self, session: v1.Session) -> None:
        self.leftovers = int(session.run(self._count))
        if self.leftovers and not self._updates:
            log.warning(
                "The input ended between replicas, so its last %d batch(es) were not trained on: "
                "a step takes %d.",
                self.leftovers,
                len(self.batches),
            )
        for replica in range(self.leftovers if self._updates else 0):
            names = [tensor.name for tensor in _tensors(self.batches[replica])]
            feed = dict(zip(names, session.run(self._kept[replica]), strict=True))
            try:
                session.run(self._updates[replica], {**self.other_feeds(), **feed})
            except tf.errors.OutOfRangeError:
                log.warning(
                    "The last %d batch(es) are not in the metrics, because the model combines "
                    "values across replicas and the input ended between them. Give it a number "
                    "of batches that %d divides.",
                    self.leftovers - replica,
                    len(self.batches),
                )
                return


class StagedFeed(v1.train.SessionRunHook):
    """A feed that can fetch a step's batches beforehand, and so tell whether there will be any.

    A worker whose input ended in the middle of a step would leave the others waiting in theirs.
    """

    def __init__(self, dataset: Any, replicas: int) -> None:
        with tf.device("/cpu:0"), tf.name_scope("replica_feed"):
            iterator = _iterator(dataset)

            def draw() -> list[Any]:
                batches: list[Any] = []
                for _ in range(replicas):
                    with tf.control_dependencies(_tensors(batches[-1:])):
                        batches.append(iterator.get_next())
                return batches

            def unstage() -> list[tf.Tensor]:
                with tf.control_dependencies([staged.write(False)]):
                    return [tf.ensure_shape(slot.read(), t.shape) for slot, t in slots]

            drawn, staged = draw(), Slot(tf.bool)
            slots = [(Slot(tensor.dtype), tensor) for tensor in _tensors(drawn)]
            with tf.control_dependencies([slot.write(tensor) for slot, tensor in slots]):
                self._stage = staged.write(True)
            self._start = [iterator.initializer, staged.write(False)]
            # A hook may run the model again within a step, and then gets batches of its own.
            tensors = iter(v1.cond(staged.read(), unstage, lambda: _tensors(draw()), strict=True))
            self.batches = tf.nest.map_structure(
                lambda leaf: None if leaf is None else next(tensors), drawn, expand_composites=True
            )

    def after_create_session(self, session: v1.Session, coord: object) -> None:
        session.run(self._start)

    def stage(self, session: v1.Session) -> bool:
        """Fetches the next step's batches. Returns False if the input has ended."""
        try:
            session.run(self._stage)
        except tf.errors.OutOfRangeError:
            return False
        return True


def _iterator(dataset: Any) -> v1.data.Iterator:
    if not isinstance(dataset, tf.data.Dataset):
        raise ValueError(
            "Under a tf.distribute strategy, input_fn must return a tf.data.Dataset, so that "
            f"each replica can get a batch of its own. Received: {dataset!r}. Return the "
            "dataset itself instead of its next element."
        )
    return v1.data.make_initializable_iterator(dataset)


def _tensors(batch: Any) -> list[tf.Tensor]:
    return [leaf for leaf in tf.nest.flatten(batch, expand_composites=True) if leaf is not None]


def _identity(leaf: tf.Tensor | None) -> tf.Tensor | None:
    return None if leaf is None else tf.identity(leaf)
