"""Deals the batches of one dataset to a worker's replicas.

The iterators of `tf.distribute` cannot be saved, and drop batches when the input ends between
replicas. A plain iterator can be saved, and what is left over can still be evaluated. Only
training on accelerators, with no position to save, reads through an iterator that prefetches.
"""

import contextlib
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from .._tf.session import add_control_input
from .._tf.speed import prepare_call
from .._tf.strategies import MultiDeviceIterator, PerReplica, iterator_for
from ..graphs import ScratchVariable
from ..loop.hooks.base import Hook
from ..loop.input_state import is_position_requested
from ..spec import Nest

log = tf.get_logger()

_HOST_DEVICE_TYPE = "CPU"


def prefetch_devices(strategy: tf.distribute.Strategy, saves_position: bool) -> Sequence[str]:
    """The devices to which training batches are copied ahead of their step, if that can help."""
    devices = strategy.extended.worker_devices
    on_host = all(tf.DeviceSpec.from_string(d).device_type == _HOST_DEVICE_TYPE for d in devices)
    return () if on_host or saves_position or is_position_requested() else devices


class ReplicaIterator(Hook):
    """An iterator with one batch for each replica in a step. As a hook, it initializes itself.

    Args:
        dataset: The batches.
        prefetch_to: The device of each replica, if its batches are to be prefetched to it.

    Attributes:
        dataset: The dataset that it reads.
        initializer: The ops that start the iterator.
        batches: The batch of each replica, in the order of the dataset. Subclasses build these.
    """

    batches: list[Nest]

    def __init__(self, dataset: tf.data.Dataset, prefetch_to: Sequence[str]) -> None:
        if not isinstance(dataset, tf.data.Dataset):
            raise ValueError(
                "Under a tf.distribute strategy, input_fn must return a tf.data.Dataset, so that "
                f"each replica can get a batch of its own. Received: {dataset!r}. Return the "
                "dataset itself instead of its next element."
            )
        self.dataset = dataset
        self._prefetch_to = list(prefetch_to)
        if prefetch_to:
            host = tf.DeviceSpec.from_string(prefetch_to[0]).replace(
                device_type="CPU", device_index=0
            )
            self._iterator = MultiDeviceIterator(
                dataset, self._prefetch_to, source_device=host.to_string()
            )
        else:
            self._iterator = v1.data.make_initializable_iterator(dataset)
        self.initializer = [self._iterator.initializer]

    def get_next(self) -> Nest:
        """One step's batches, in the form that `strategy.run` takes as an argument."""
        if len(self.batches) == 1:
            return self.batches[0]
        return tf.nest.map_structure(
            lambda *leaves: None if leaves[0] is None else PerReplica(leaves), *self.batches
        )

    def initialize(self) -> list[tf.Operation]:
        """Returns `initializer`, as the iterators of `tf.distribute` do."""
        return self.initializer

    def after_create_session(self, session: v1.Session, coord: object) -> None:
        session.run(self.initializer)

    def _device_of(self, replica: int) -> str:
        """Where a replica's batch is when it has been read."""
        return self._prefetch_to[replica] if self._prefetch_to else "/cpu:0"

    def _read_batch(self, replica: int) -> Nest:
        if not self._prefetch_to:
            return self._iterator.get_next()
        with tf.device(self._device_of(replica)):
            return self._iterator.get_next(self._device_of(replica))


class AllOrNothingIterator(ReplicaIterator):
    """Gives no replica its batch until all have one, so a step runs either whole or not at all.

    Attributes:
        leftovers: How many batches were read for a last step that the input could not fill.
        hook_feeds: Returns what hooks fed to that step.
    """

    def __init__(
        self, dataset: tf.data.Dataset, num_replicas: int, prefetch_to: Sequence[str] = ()
    ) -> None:
        self.leftovers = 0
        self.hook_feeds: Callable[[], dict[tf.Tensor | str, Any]] = dict
        self._update_ops: Sequence[tf.Operation] = ()
        self._read_batches: list[Nest] = []
        self._count_writes: list[tf.Operation] = []
        with tf.device("/cpu:0"), tf.name_scope("replica_feed"):
            super().__init__(dataset, prefetch_to)
            # The batches are read one after another. This counts those of an incomplete step.
            count = ScratchVariable(tf.int32)
            self._count = count.read()
            self.initializer.append(count.write(0))
            for replica in range(num_replicas):
                with tf.control_dependencies(self._count_writes[-1:]):
                    self._read_batches.append(self._read_batch(replica))
                with tf.control_dependencies(_tensors(self._read_batches[-1])):
                    self._count_writes.append(count.write((replica + 1) % num_replicas))
            self.batches = []
            for replica, batch in enumerate(self._read_batches):
                with (
                    tf.control_dependencies(self._count_writes[-1:]),
                    tf.device(self._device_of(replica)),
                ):
                    self.batches.append(_map_tensors(tf.identity, batch))

    def evaluate_leftovers_with(self, update_ops: Sequence[tf.Operation]) -> None:
        """At the end, runs each batch that is left over through its own replica's update op."""
        self._update_ops = update_ops
        self._stored_batches = []
        with tf.device("/cpu:0"), tf.name_scope("replica_feed"):
            # The last replica's batch is never left over, because it completes the step.
            for batch, count_write in zip(
                self._read_batches[:-1], self._count_writes, strict=False
            ):
                stored = [ScratchVariable(tensor.dtype) for tensor in _tensors(batch)]
                for variable, tensor in zip(stored, _tensors(batch), strict=True):
                    add_control_input(count_write, variable.write(tensor))
                self._stored_batches.append([variable.read() for variable in stored])

    def end(self, session: v1.Session) -> None:
        self.leftovers = int(session.run(self._count))
        if self._update_ops:
            self._evaluate_leftovers(session)
        elif self.leftovers:
            log.warning(
                "The input ended between replicas, so its last %d batch(es) were not trained on: "
                "a step takes %d.",
                self.leftovers,
                len(self.batches),
            )

    def _evaluate_leftovers(self, session: v1.Session) -> None:
        for replica in range(self.leftovers):
            names = [tensor.name for tensor in _tensors(self.batches[replica])]
            feed = dict(zip(names, session.run(self._stored_batches[replica]), strict=True))
            try:
                session.run(self._update_ops[replica], {**self.hook_feeds(), **feed})
            except tf.errors.OutOfRangeError:
                log.warning(
                    "The last %d batch(es) are not in the metrics, because the model combines "
                    "values across replicas and the input ended between them. Give it a number "
                    "of batches that %d divides.",
                    self.leftovers - replica,
                    len(self.batches),
                )
                return


class LookaheadIterator(ReplicaIterator):
    """Can read a step's batches before the step, and so tell whether there will be any.

    A synchronous worker whose input ended during a step would leave the others waiting in theirs.

    Attributes:
        has_read_ahead: Computing this in a step reads the next step's batches, if
            `read_ahead_in_steps` allows that. It tells whether they have been read. It first takes
            the step's own batches, whether or not the step needs them.
    """

    def __init__(
        self, dataset: tf.data.Dataset, num_replicas: int, prefetch_to: Sequence[str] = ()
    ) -> None:
        with tf.device("/cpu:0"), tf.name_scope("replica_feed"):
            super().__init__(dataset, prefetch_to)
            self.batches = []
            self._stores: list[_StoredBatch] = []
            for replica in range(num_replicas):
                self._add_replica(replica)
            self._has_batches = self._store_batches(unless_stored=True)
            self.has_read_ahead = self._store_batches_if_allowed()

    def after_create_session(self, session: v1.Session, coord: object) -> None:
        super().after_create_session(session, coord)
        self._read_ahead = prepare_call(session, [self._has_batches.name])

    def read_ahead(self) -> bool:
        """Reads the next step's batches, unless that is done. Returns False if there are none."""
        return bool(self._read_ahead()[0])

    def is_read_by(self, ops: Collection[tf.Operation]) -> bool:
        """Whether `ops`, which have all that they wait for, take the batches of every replica."""
        return any(tensor.op in ops for tensor in _tensors(self.batches[-1]))

    def read_ahead_in_steps(self, session: v1.Session, steps: int) -> None:
        """Has each of the next `steps` steps read the batches of the one after it."""
        session.run(self._set_allowance, {self._new_allowance: steps})

    def _add_replica(self, replica: int) -> None:
        """Adds the ops that give a step the replica's batch."""
        like = self._read_batch(replica)  # This op never runs. It shows what a batch holds.
        store = _StoredBatch(_tensors(like), self._device_of(replica))
        self._stores.append(store)
        self.initializer.append(store.is_full.write(False))

        def read_now() -> list[tf.Tensor]:
            return _tensors(self._read_batch(replica))

        # A hook may run the model again within a step. That run reads batches of its own.
        is_stored = store.is_full.read()
        with tf.control_dependencies(_tensors(self.batches[-1:])), tf.device(store.device):
            tensors = iter(v1.cond(is_stored, store.take, read_now, strict=True))
        self.batches.append(_map_tensors(lambda _: next(tensors), like))

    def _store_batches(self, *, unless_stored: bool) -> tf.Tensor:
        """Stores a batch for each replica in turn, and tells whether the last replica has one."""
        earlier: list[tf.Tensor] = []
        for replica, store in enumerate(self._stores):
            read = functools.partial(self._store_batch, replica)
            with tf.control_dependencies(earlier):
                if unless_stored:
                    earlier = [v1.cond(store.is_full.read(), lambda: tf.constant(True), read)]
                else:
                    earlier = [read()]
        return earlier[0]

    def _store_batch(self, replica: int) -> tf.Tensor:
        store = self._stores[replica]
        with tf.device(store.device):
            source = iterator_for(self._iterator, replica) if self._prefetch_to else self._iterator
            batch = source.get_next_as_optional()
            has_batch = batch.has_value()

        def put() -> tf.Tensor:
            with tf.device(store.device):
                tensors = _tensors(batch.get_value())
            with tf.control_dependencies([store.put(tensors)]):
                return tf.constant(True)

        return v1.cond(has_batch, put, lambda: tf.constant(False))

    def _store_batches_if_allowed(self) -> tf.Tensor:
        allowance = ScratchVariable(tf.int64)
        self.initializer.append(allowance.write(np.int64(0)))
        self._new_allowance = v1.placeholder(tf.int64, [])
        self._set_allowance = allowance.write(self._new_allowance)
        with tf.control_dependencies(_tensors(self.batches)):
            left = tf.reshape(allowance.read(), [])

        def store() -> tf.Tensor:
            with tf.control_dependencies([allowance.write(left - 1)]):
                return self._store_batches(unless_stored=False)

        return v1.cond(left > 0, store, lambda: tf.constant(False))


class _StoredBatch:
    """Holds tensors of the types and shapes of `like`, from one run until a step takes them."""

    def __init__(self, like: Sequence[tf.Tensor], device: str) -> None:
        self.device = device
        self.is_full = ScratchVariable(tf.bool)
        self._like = like
        self._variables = []
        for tensor in like:
            with self._place_of(tensor):
                self._variables.append(ScratchVariable(tensor.dtype))

    def put(self, tensors: Sequence[tf.Tensor]) -> tf.Operation:
        writes = []
        for variable, tensor in zip(self._variables, tensors, strict=True):
            with self._place_of(tensor):
                writes.append(variable.write(tensor))
        with tf.control_dependencies(writes), tf.device("/cpu:0"):
            return self.is_full.write(True)

    def take(self) -> list[tf.Tensor]:
        with tf.device("/cpu:0"):
            taken = self.is_full.write(False)
        tensors = []
        for variable, like in zip(self._variables, self._like, strict=True):
            with tf.control_dependencies([taken]), self._place_of(like):
                tensors.append(tf.ensure_shape(variable.read(), like.shape))
        return tensors

    def _place_of(self, tensor: tf.Tensor) -> contextlib.AbstractContextManager[None]:
        # A GPU has variables of only some types.
        fits = tensor.dtype.is_floating or tensor.dtype == tf.int64
        return tf.device(self.device if fits else "/cpu:0")


def _tensors(batch: Nest) -> list[tf.Tensor]:
    """The dense tensors in a batch, including the parts of sparse and ragged ones."""
    return [leaf for leaf in tf.nest.flatten(batch, expand_composites=True) if leaf is not None]


def _map_tensors(fn: Callable[[tf.Tensor], tf.Tensor], batch: Nest) -> Nest:
    return tf.nest.map_structure(
        lambda leaf: None if leaf is None else fn(leaf), batch, expand_composites=True
    )
