"""Stochastic dual coordinate ascent for linear models, around TensorFlow's SDCA kernel."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from .._tf import feature_columns as fc
from ..heads import BinaryClassHead, Head, RegressionHead, checks
from ..heads import v1 as v1_heads
from ..heads.types import FeatureColumn, Features, Labels, WeightColumn
from . import columns, networks
from .types import FeatureColumns
from .weights import Weights


class LinearSDCA:
    """An optimizer for linear models with one logit, which needs no learning rate.

    It runs stochastic dual coordinate ascent, and keeps a dual variable for each training example.
    It works on one device and with parameter servers, but not with synchronous replicas.

    Args:
        example_id_column: The key of a feature that holds a unique string for each example.
        num_loss_partitions: The number of steps that may run at once, which is usually the number
            of workers.
        num_table_shards: The number of parts of the table of dual variables, which is usually the
            number of parameter servers. By default, 1.
        symmetric_l1_regularization: The strength of L1 regularization, 0 or more.
        symmetric_l2_regularization: The strength of L2 regularization, above 0.
        adaptive: Whether to visit the examples of a batch by importance, and not uniformly.

    Example:
        optimizer = tf.estimator.experimental.LinearSDCA("id", symmetric_l2_regularization=2.0)
        model = tf.estimator.LinearClassifier(columns, optimizer=optimizer)
    """

    def __init__(
        self,
        example_id_column: str,
        num_loss_partitions: int = 1,
        num_table_shards: int | None = None,
        symmetric_l1_regularization: float = 0.0,
        symmetric_l2_regularization: float = 1.0,
        adaptive: bool = False,
    ) -> None:
        self._example_id_column = example_id_column
        self._num_loss_partitions = num_loss_partitions
        self._num_table_shards = num_table_shards or 1
        self._l1 = symmetric_l1_regularization
        self._l2 = symmetric_l2_regularization
        self._adaptive = adaptive

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_l1" not in state:  # TensorFlow 2.15 pickled it.
            self._l1 = state["_symmetric_l1_regularization"]
            self._l2 = state["_symmetric_l2_regularization"]
            self._num_table_shards = state["_num_table_shards"] or 1

    def get_train_step(
        self,
        state_manager: Weights,
        weight_column_name: WeightColumn,
        loss_type: str,
        feature_columns: FeatureColumns,
        features: Features,
        targets: tf.Tensor,
        bias_var: tf.Variable,
        global_step: tf.Variable,
    ) -> tuple["_Solution", tf.Operation]:
        """Builds one step of the solver. The linear models call this.

        Args:
            state_manager: Holds the variable `"weights"` of each column.
            weight_column_name: The key of the feature that weights each example, or None.
            loss_type: `"logistic_loss"` or `"squared_loss"`.
            feature_columns: The model's columns.
            features: The features of a batch.
            targets: The label of each example.
            bias_var: The model's bias.
            global_step: The variable to increment.

        Returns:
            The solver's state, and an op that improves that state on the batch. The model's own
            weights change only when the op that `state.update_weights(op)` returns is run.

        Raises:
            ValueError: A regularization strength is out of range.
            KeyError: `features` lacks the `example_id_column`.
        """
        if self._l1 < 0 or self._l2 <= 0:
            raise ValueError(
                "symmetric_l1_regularization must be 0 or more and symmetric_l2_regularization "
                f"above 0. Got {self._l1} and {self._l2}."
            )
        if self._example_id_column not in features:
            raise KeyError(
                f"example_id_column is {self._example_id_column!r}, and the features are "
                f"{list(features)}. Add a feature of unique strings under that name."
            )

        cache = columns.feature_cache(features)
        labels = tf.cast(tf.reshape(targets, [-1]), tf.float32)
        ones = tf.ones_like(labels)[:, None]
        # The inputs of the model, keyed by the coefficients that multiply them.
        dense, sparse = {}, {}
        for column in columns.checked_columns(feature_columns):
            coefficients = _Coefficients(state_manager.get_variable(column, "weights"))
            if isinstance(column, fc.CategoricalColumn):
                sparse[coefficients] = _sparse_entries(column, cache, state_manager)
            else:
                dense[coefficients] = columns.flat_values(column, cache, state_manager)
        dense[_Coefficients(bias_var)] = ones

        solution = _Solution([*sparse, *dense], self._num_table_shards, self._l1, self._l2)
        importance = checks.example_weights(features, weight_column_name, ones, per_logit=False)
        keys = tf.raw_ops.SdcaFprint(input=tf.reshape(features[self._example_id_column], [-1]))
        # The rows of each set of coefficients that this batch uses.
        rows = {each: tf.unique(ids)[0] for each, (_, ids, _) in sparse.items()}
        rows |= {each: tf.range(each.size, dtype=tf.int64) for each in dense}
        duals, sparse_changes, dense_changes = tf.raw_ops.SdcaOptimizerV2(
            sparse_example_indices=[examples for examples, _, _ in sparse.values()],
            sparse_feature_indices=[ids for _, ids, _ in sparse.values()],
            sparse_feature_values=[values for _, _, values in sparse.values()],
            sparse_indices=[rows[each] for each in sparse],
            sparse_weights=[each.read(rows[each]) for each in sparse],
            dense_features=list(dense.values()),
            dense_weights=[each.read(rows[each]) for each in dense],
            example_weights=tf.reshape(importance * ones, [-1]),
            example_labels=labels,
            example_state_data=solution.read(keys),
            loss_type=loss_type,
            l1=self._l1,
            l2=self._l2,
            num_loss_partitions=self._num_loss_partitions,
            num_inner_iterations=1,
            adaptive=self._adaptive,
        )

        changes = zip(rows.items(), [*sparse_changes, *dense_changes], strict=True)
        updates = [each.add(where, change) for (each, where), change in changes]
        with tf.control_dependencies([*updates, solution.write(keys, duals)]):
            return solution, tf.group(global_step.assign_add(1))


def check_can_train(head: Head | v1_heads._Head, sparse_combiner: str) -> None:
    """Raises `ValueError` unless the SDCA kernel can train a linear model with these settings."""
    head = v1_heads.unwrapped(head)
    if not isinstance(head, BinaryClassHead | RegressionHead) or head.logits_dimension != 1:
        raise ValueError(
            "LinearSDCA trains a classifier with n_classes=2 or a regressor with "
            f"label_dimension=1. Got a {type(head).__name__} with {head.logits_dimension} logits. "
            "Use another optimizer."
        )
    if sparse_combiner != "sum":
        raise ValueError(f"LinearSDCA needs sparse_combiner='sum'. Got {sparse_combiner!r}.")


def create_train_op(
    optimizer: LinearSDCA,
    head: Head | v1_heads._Head,
    network: networks.Linear,
    weights: Weights,
    features: Features,
    logits: tf.Tensor,
    labels: Labels,
    is_chief: bool,
) -> tf.Operation:
    """Returns the train op of a linear model. Only the chief's op changes the model's weights."""
    if (replicas := tf.distribute.get_strategy().num_replicas_in_sync) > 1:
        raise RuntimeError(
            f"LinearSDCA cannot train {replicas} synchronous replicas. Remove train_distribute, or "
            "use another optimizer."
        )
    head = v1_heads.unwrapped(head)
    assert isinstance(head, BinaryClassHead | RegressionHead)
    # The logits must be computed first, so that the reported loss is from before this update.
    with tf.control_dependencies([logits]):
        targets = tf.identity(head._processed_labels(logits, labels))
    solution, train_op = optimizer.get_train_step(
        state_manager=weights,
        weight_column_name=head._weight_column,
        loss_type="logistic_loss" if isinstance(head, BinaryClassHead) else "squared_loss",
        feature_columns=network.inputs,
        features=features,
        targets=targets,
        bias_var=weights.trainable[-1],
        global_step=tf.compat.v1.train.get_or_create_global_step(),
    )
    return solution.update_weights(train_op) if is_chief else train_op


def _sparse_entries(
    column: FeatureColumn, cache: fc.FeatureTransformationCache, state_manager: Weights
) -> tuple[tf.Tensor, ...]:
    """Returns the example number, the id and the value of each entry of a categorical column.

    The kernel allows an id only once in an example, so the values of repeated ids are summed.
    """
    ids, values = networks.sparse_values(column, cache, state_manager)
    values = tf.ones_like(ids.values, tf.float32) if values is None else values.values
    known = ids.values >= 0
    cells = ids.indices[:, 0] * column.num_buckets + tf.cast(ids.values, tf.int64)
    cells, places = tf.unique(cells[known])
    totals = tf.math.unsorted_segment_sum(values[known], places, tf.size(cells))
    return cells // column.num_buckets, cells % column.num_buckets, tf.cast(totals, tf.float32)


class _Coefficients:
    """A variable of the model, and its value before L1 shrinkage, which the kernel solves for."""

    def __init__(self, variable: tf.Variable) -> None:
        self.size = variable.shape[0]
        self.shards = networks.shards(variable)
        self._unshrunk = []
        for shard in self.shards:
            with tf.device(shard.device):
                name = f"{shard.op.name}_unshrunk"
                self._unshrunk.append(tf.Variable(tf.zeros(shard.shape), False, name=name))

    def read(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.nn.embedding_lookup(self._unshrunk, rows), [-1])

    def add(self, rows: tf.Tensor, changes: tf.Tensor) -> tf.Operation:
        updates, start = [], 0
        for shard in self._unshrunk:
            inside = (rows >= start) & (rows < start + shard.shape[0])
            values = tf.reshape(changes[inside], [-1, *shard.shape[1:]])
            updates.append(shard.scatter_add(tf.IndexedSlices(values, rows[inside] - start)))
            start += shard.shape[0]
        return tf.group(updates)

    def shrink(self, amount: float) -> Iterator[tf.Tensor]:
        for shard, unshrunk in zip(self.shards, self._unshrunk, strict=True):
            value = unshrunk.read_value()
            yield shard.assign(tf.sign(value) * tf.maximum(tf.abs(value) - amount, 0))


class _Solution:
    """The state of the solver: the coefficients, and a table with a row for each example.

    A row holds the example's dual variable, primal loss, dual loss and weight.
    """

    def __init__(
        self, coefficients: list[_Coefficients], table_count: int, l1: float, l2: float
    ) -> None:
        self._coefficients, self._l1, self._l2 = coefficients, l1, l2
        self._tables = [
            tf.lookup.experimental.DenseHashTable(
                tf.int64,
                tf.float32,
                default_value=[0.0] * 4,
                empty_key=[0, 0],
                deleted_key=[1, 1],
                name=f"ShardedMutableHashTable-{index + 1}-of-{table_count}",
            )
            for index in range(table_count)
        ]
        tf.compat.v1.summary.scalar("approximate_duality_gap", self.approximate_duality_gap())
        tf.compat.v1.summary.scalar("examples_seen", tf.add_n([t.size() for t in self._tables]))

    def _split_by_table(self, keys: tf.Tensor, values: tf.Tensor) -> list[tf.Tensor]:
        count = len(self._tables)
        return tf.dynamic_partition(values, tf.cast(tf.abs(keys[:, 0]) % count, tf.int32), count)

    def read(self, keys: tf.Tensor) -> tf.Tensor:
        found = [
            t.lookup(k) for t, k in zip(self._tables, self._split_by_table(keys, keys), strict=True)
        ]
        return tf.dynamic_stitch(self._split_by_table(keys, tf.range(tf.shape(keys)[0])), found)

    def write(self, keys: tf.Tensor, duals: tf.Tensor) -> tf.Operation:
        parts = self._tables, self._split_by_table(keys, keys), self._split_by_table(keys, duals)
        return tf.group([table.insert(*entries) for table, *entries in zip(*parts, strict=True)])

    def approximate_duality_gap(self) -> tf.Tensor:
        """Returns an estimate of how far the loss is from its minimum."""
        sums = [tf.reduce_sum(tf.cast(t.export()[1], tf.float64), 0) for t in self._tables]
        _, primal, dual, weight = tf.unstack(tf.add_n(sums), 4)
        values = [tf.cast(s, tf.float64) for each in self._coefficients for s in each.shards]
        penalty = tf.add_n([tf.reduce_sum(self._l1 * abs(v) + self._l2 * v**2) for v in values])
        return (primal + dual + penalty) / weight

    def update_weights(self, train_op: tf.Operation) -> tf.Operation:
        """Runs `train_op`, and then sets the model's variables from the solution."""
        amount = self._l1 / self._l2
        with tf.control_dependencies([train_op]):
            return tf.group([op for each in self._coefficients for op in each.shrink(amount)])
