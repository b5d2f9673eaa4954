"""`KMeans`: clustering as an Estimator."""

import dataclasses
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from .._tf.clustering import KMeansGraph
from ..config import RunConfig
from ..core import EstimatorV1
from ..export import PredictOutput
from ..heads.types import Features, TensorLike
from ..paths import PathLike
from ..spec import EstimatorSpec, ModeKeys
from .columns import reusable
from .types import FeatureColumns

v1 = tf.compat.v1

InitialClusters: TypeAlias = str | TensorLike | Callable[[list[tf.Tensor], tf.Tensor], tf.Tensor]
Points: TypeAlias = tf.Tensor | list[tf.Tensor] | Features


class KMeans(EstimatorV1):
    """Finds `num_clusters` centers, each the mean of the points that lie nearest to it.

    An `input_fn` returns no labels. Its points are a `[batch, size]` tensor, or a dict of such
    tensors that are joined in the order of their keys. The first batches choose the first centers.

    Args:
        num_clusters: The number of centers. An array of `initial_clusters` overrides it.
        model_dir: Where checkpoints and summaries go.
        initial_clusters: `RANDOM_INIT`, `KMEANS_PLUS_PLUS_INIT`, an array of centers, or a function
            `(list_of_points, number_needed)` that returns up to that many centers.
        distance_metric: `SQUARED_EUCLIDEAN_DISTANCE` or `COSINE_DISTANCE`.
        seed: Seeds the choice of the first centers.
        use_mini_batch: Whether a batch moves the centers a little. If False, each batch should be
            all the data, and replaces them.
        mini_batch_steps_per_iteration: The number of steps whose moves are collected before the
            centers are updated.
        kmeans_plus_plus_num_retries: Further candidates that k-means++ draws for each center.
        relative_tolerance: Training stops when a step changes the loss by less than this share of
            one plus the loss. It suits `use_mini_batch=False`.
        config: A `RunConfig`.
        feature_columns: Dense columns that turn a dict of features into points.

    Raises:
        ValueError: `num_clusters` is below 1, or `distance_metric` or `initial_clusters` is an
            unknown name.

    Example:
        kmeans = tf.compat.v1.estimator.experimental.KMeans(num_clusters=3)
        centers = kmeans.train(input_fn, steps=100).cluster_centers()
    """

    SQUARED_EUCLIDEAN_DISTANCE = "squared_euclidean"
    COSINE_DISTANCE = "cosine"
    RANDOM_INIT = "random"
    KMEANS_PLUS_PLUS_INIT = "kmeans_plus_plus"

    SCORE = "score"
    CLUSTER_INDEX = "cluster_index"
    ALL_DISTANCES = "all_distances"
    CLUSTER_CENTERS_VAR_NAME = "clusters"

    def __init__(
        self,
        num_clusters: int,
        model_dir: PathLike | None = None,
        initial_clusters: InitialClusters = RANDOM_INIT,
        distance_metric: str = SQUARED_EUCLIDEAN_DISTANCE,
        seed: int | None = None,
        use_mini_batch: bool = True,
        mini_batch_steps_per_iteration: int = 1,
        kmeans_plus_plus_num_retries: int = 2,
        relative_tolerance: float | None = None,
        config: RunConfig | None = None,
        feature_columns: FeatureColumns | None = None,
    ) -> None:
        metrics = [self.SQUARED_EUCLIDEAN_DISTANCE, self.COSINE_DISTANCE]
        if distance_metric not in metrics:
            raise ValueError(f"distance_metric must be one of {metrics}. Got {distance_metric!r}.")
        starts = [self.RANDOM_INIT, self.KMEANS_PLUS_PLUS_INIT]
        if isinstance(initial_clusters, str) and initial_clusters not in starts:
            raise ValueError(
                f"initial_clusters must be an array, a function or one of {starts}. "
                f"Got {initial_clusters!r}."
            )
        if not (isinstance(initial_clusters, str) or callable(initial_clusters)):
            initial_clusters = np.asarray(initial_clusters, np.float32)
            num_clusters = len(initial_clusters)
        if num_clusters < 1:
            raise ValueError(f"num_clusters must be at least one. Got {num_clusters}.")
        self._distance_metric = distance_metric
        model = KMeansModel(
            num_clusters,
            initial_clusters,
            distance_metric,
            seed,
            use_mini_batch,
            mini_batch_steps_per_iteration,
            kmeans_plus_plus_num_retries,
            relative_tolerance,
            reusable(feature_columns),
        )
        super().__init__(model.model_fn, model_dir, config)

    def cluster_centers(self) -> np.ndarray:
        """Reads the centers from the latest checkpoint.

        Returns:
            An array with a row for each center.

        Raises:
            ValueError: There is no checkpoint yet.
        """
        return self.get_variable_value(self.CLUSTER_CENTERS_VAR_NAME)

    def predict_cluster_index(self, input_fn: Callable[..., object]) -> Iterator[int]:
        """Assigns each point to a cluster.

        Args:
            input_fn: Returns batches of points.

        Returns:
            An iterator over the index of each point's nearest center.
        """
        return self._predict_key(input_fn, self.CLUSTER_INDEX)

    def score(self, input_fn: Callable[..., object]) -> float:
        """Measures how near one batch of points lies to the centers.

        Args:
            input_fn: Returns batches of points. Only the first is used.

        Returns:
            The sum of each point's `distance_metric` to its nearest center. Lower is better.
        """
        return self.evaluate(input_fn, steps=1)[self.SCORE]

    def transform(self, input_fn: Callable[..., object]) -> Iterator[np.ndarray]:
        """Computes the distance from each point to every center.

        Args:
            input_fn: Returns batches of points.

        Returns:
            An iterator over arrays of `num_clusters` distances. Euclidean ones are not squared.
        """
        rows = self._predict_key(input_fn, self.ALL_DISTANCES)
        if self._distance_metric == self.COSINE_DISTANCE:
            return rows
        return (np.sqrt(np.maximum(row, 0)) for row in rows)  # Rounding can give less than 0.

    def _predict_key(self, input_fn: Callable[..., object], key: str) -> Iterator[Any]:
        return (row[key] for row in self.predict(input_fn, predict_keys=[key]))


@dataclasses.dataclass
class KMeansModel:
    """The arguments of a `KMeans`, and its `model_fn`. Unlike a closure, this can be pickled."""

    num_clusters: int
    initial_clusters: InitialClusters
    distance_metric: str
    seed: int | None
    use_mini_batch: bool
    mini_batch_steps_per_iteration: int
    kmeans_plus_plus_num_retries: int
    relative_tolerance: float | None
    feature_columns: FeatureColumns | None

    def __setstate__(self, state: dict[str, Any]) -> None:
        # In the pickles of TensorFlow 2.15, each name starts with an underscore.
        vars(self).update({name.removeprefix("_"): value for name, value in state.items()})

    def model_fn(self, features: Points, mode: str, config: RunConfig) -> EstimatorSpec:
        graph = KMeansGraph(
            _points(features, self.feature_columns),
            self.num_clusters,
            self.initial_clusters,
            self.distance_metric,
            self.use_mini_batch,
            self.mini_batch_steps_per_iteration,
            self.seed,
            self.kmeans_plus_plus_num_retries,
        )
        return _spec(graph, mode, config, self.relative_tolerance)


def _points(features: Points, columns: FeatureColumns | None) -> list[tf.Tensor]:
    """Returns the points of one batch, as a list of `[batch, size]` shards."""
    if not isinstance(features, Mapping):
        shards = features if isinstance(features, list) else [features]
        return [_matrix(shard) for shard in shards]
    if columns:
        return [v1.feature_column.input_layer(features, columns)]
    return [tf.concat([_matrix(features[key]) for key in sorted(features)], axis=1)]


def _matrix(values: TensorLike) -> tf.Tensor:
    values = tf.cast(values, tf.float32)
    return values[:, None] if values.shape.rank == 1 else values


def _spec(
    graph: KMeansGraph, mode: str, config: RunConfig, tolerance: float | None
) -> EstimatorSpec:
    distances, nearest, losses, has_centers, add_centers, move_centers = graph.training_graph()
    loss = tf.add_n([tf.reduce_sum(shard) for shard in losses])
    v1.summary.scalar("loss/raw", loss)
    predictions = {KMeans.ALL_DISTANCES: distances[0], KMeans.CLUSTER_INDEX: nearest[0]}
    if mode == ModeKeys.TRAIN:
        hooks = [_InitializeCentersHook(has_centers, add_centers if config.is_chief else None)]
        if tolerance is not None:
            hooks.append(_StopOnConvergenceHook(loss, tolerance))
        # The increment does not depend on the input, so it runs even if the input has ended. A call
        # whose only batch was used to choose the centers thus ends on a new step, and saves them.
        step = tf.group(move_centers, v1.assign_add(v1.train.get_global_step(), 1))
        return EstimatorSpec(mode, predictions, loss, step, training_hooks=hooks)
    outputs = {key: PredictOutput(value) for key, value in predictions.items()}
    hooks = [_RequireCentersHook(has_centers)]
    return EstimatorSpec(
        mode,
        predictions,
        loss,
        eval_metric_ops={KMeans.SCORE: v1.metrics.mean(loss)},
        export_outputs=outputs | {"serving_default": outputs[KMeans.CLUSTER_INDEX]},
        evaluation_hooks=hooks,
        prediction_hooks=hooks,
    )


class _InitializeCentersHook(tf.compat.v1.train.SessionRunHook):
    """Reads batches until there are enough centers. Without `add_centers`, waits for the chief."""

    def __init__(self, has_centers: tf.Variable, add_centers: tf.Operation | None) -> None:
        self._has_centers = has_centers
        self._add_centers = add_centers

    def after_create_session(
        self, session: tf.compat.v1.Session, coord: tf.train.Coordinator
    ) -> None:
        while not session.run(self._has_centers):
            if self._add_centers is None:
                tf.get_logger().info("Waiting for the chief to choose the first centers.")
                time.sleep(1)
                continue
            try:
                session.run(self._add_centers)
            except tf.errors.OutOfRangeError as error:
                message = "The input has fewer points than num_clusters. Give more, or lower it."
                raise tf.errors.OutOfRangeError(error.node_def, None, message) from None


class _RequireCentersHook(tf.compat.v1.train.SessionRunHook):
    """Refuses to evaluate or predict before the centers have been chosen."""

    def __init__(self, has_centers: tf.Variable) -> None:
        self._has_centers = has_centers

    def after_create_session(
        self, session: tf.compat.v1.Session, coord: tf.train.Coordinator
    ) -> None:
        if not session.run(self._has_centers):
            message = "This KMeans has no centers yet. Call train first, or check model_dir."
            raise tf.errors.InvalidArgumentError(None, None, message)


class _StopOnConvergenceHook(tf.compat.v1.train.SessionRunHook):
    """Stops training once a step changes the loss by less than the relative `tolerance`."""

    def __init__(self, loss: tf.Tensor, tolerance: float) -> None:
        self._loss = loss
        self._tolerance = tolerance
        self._previous: float | None = None

    def before_run(
        self, run_context: tf.compat.v1.train.SessionRunContext
    ) -> tf.compat.v1.train.SessionRunArgs:
        return v1.train.SessionRunArgs(self._loss)

    def after_run(
        self,
        run_context: tf.compat.v1.train.SessionRunContext,
        run_values: tf.compat.v1.train.SessionRunValues,
    ) -> None:
        previous, loss = self._previous, run_values.results
        self._previous = loss
        if previous is not None and abs(loss - previous) < self._tolerance * (1 + abs(previous)):
            run_context.request_stop()
