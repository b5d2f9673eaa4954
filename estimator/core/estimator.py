"""`Estimator`: one model that trains, evaluates, predicts and exports.

The private methods have the names, signatures and results of those in TensorFlow 2.15, because
subclasses override and call them. What one of them must pass to another beyond those arguments is
attached to the graph, with `graphs.attach`.
"""

import contextlib
import copy
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias, TypeVar

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1
from typing_extensions import Self

from .. import graphs, keras_state
from .._tf.autograph import convert_for_replicas
from .._tf.session import StopAfterNEvalsHook
from ..calling import call_with, fn_args
from ..checkpoints import choice, health
from ..checkpoints.weight_source import weights_from
from ..config import RunConfig
from ..distribute import cluster, placement, replicas, roles
from ..distribute.feeding import ReplicaIterator
from ..export import saved_model, versions
from ..export.predictor import Predictor
from ..loop.hooks.base import Hook, overrides
from ..loop.hooks.save_in_flight import wait_for_own_saves
from ..loop.hooks.step_limit import StepLimit
from ..loop.ignored_settings import warn_ignored
from ..loop.profiling.profile import profiled, timed
from ..loop.profiling.timeline import EVALUATION_SET_UP, EXPORT
from ..loop.session import SessionTarget
from ..paths import PathLike
from ..paths import as_text as path_text
from ..spec import EstimatorSpec, ModeKeys, Nest, Predictions, check_all, check_hooks
from . import arguments, evaluation, exporting, inputs, prediction, training, warm_start
from .arguments import InputFn, ModelFn
from .checkpoint import choose_checkpoint
from .exporting import Assets, ReceiverFn
from .reuse import GraphCache, GraphReuse
from .warm_start import WarmStartSettings

Listener: TypeAlias = v1.train.CheckpointSaverListener
T = TypeVar("T")

log = tf.get_logger()


def _kept_in_config(field: str, read: Callable[[RunConfig], object]) -> Any:
    """An attribute that 2.15 copies out of the config. Here the config holds the only copy."""

    def write(estimator: "EstimatorV1", value: object) -> None:
        estimator._config = copy.copy(estimator._config)  # Other Estimators may share the config.
        setattr(estimator._config, field, value)

    return property(lambda estimator: read(estimator._config), write)


class EstimatorV1:
    """A model given as a function, with its state kept in a folder.

    This is `tf.compat.v1.estimator.Estimator`. `tf.estimator.Estimator` is the same, without
    `export_savedmodel`.

        model = Estimator(model_fn, "model", params={"rate": 0.1})
        model.train(input_fn, steps=1000)
        print(model.evaluate(held_out))

    Each call builds a new graph, and restores the newest checkpoint into it.

    Args:
        model_fn: Builds the model and returns an `EstimatorSpec`. It takes `features`, and any
            of `labels`, `mode`, `params` and `config`.
        model_dir: Where checkpoints and summaries go. By default, the config's folder, or else
            a temporary one.
        config: A `RunConfig`.
        params: Anything that `model_fn` and `input_fn` should get a copy of.
        warm_start_from: A checkpoint, a SavedModel or a `WarmStartSettings` that supplies
            initial weights.

    Raises:
        ValueError: If `model_fn` takes other arguments than those, or does not take the `params`
            that were given, or if `model_dir` and `config` name different folders.
    """

    def __init__(
        self,
        model_fn: ModelFn,
        model_dir: PathLike | None = None,
        config: RunConfig | None = None,
        params: Any = None,
        warm_start_from: PathLike | WarmStartSettings | None = None,
    ) -> None:
        arguments.check_model_fn(model_fn, params)
        self._model_fn = model_fn
        self._params = copy.deepcopy(params or {})
        self._warm_start_settings = warm_start.as_settings(warm_start_from)
        self._config = arguments.complete_config(config, model_dir)
        self._model_dir: str = self._config.model_dir
        self._session_config = self._config.session_config
        if tf.executing_eagerly():
            # If soft placement is left unset, the first session turns it off for eager code too.
            # That would break the constructor of a MirroredStrategy over CPUs, for one.
            tf.config.set_soft_device_placement(tf.config.get_soft_device_placement())
        log.info("Using config: %s", vars(self._config))

    _train_distribution = _kept_in_config("_train_distribute", lambda c: c.train_distribute)
    _eval_distribution = _kept_in_config("_eval_distribute", lambda c: c.eval_distribute)
    _device_fn = _kept_in_config("_device_fn", placement.device_fn)

    @property
    def model_dir(self) -> str:
        """The folder of the checkpoints and summaries."""
        return self._model_dir

    @property
    def config(self) -> RunConfig:
        """A copy of the `RunConfig`."""
        config = copy.copy(self._config)
        config._session_config = copy.deepcopy(config.session_config)
        return config

    @property
    def params(self) -> Any:
        """A copy of the parameters."""
        return copy.deepcopy(self._params)

    @property
    def model_fn(self) -> Callable[[Nest, Nest, str, RunConfig], EstimatorSpec]:
        """The model as a function of `(features, labels, mode, config)`, with `params` bound."""

        def model_fn(features: Nest, labels: Nest, mode: str, config: RunConfig) -> EstimatorSpec:
            return self._call_model_fn(features, labels, mode, config)

        return model_fn

    # Training

    def train(
        self,
        input_fn: InputFn,
        hooks: Iterable[Hook] | None = None,
        steps: int | None = None,
        max_steps: int | None = None,
        saving_listeners: Iterable[Listener] | None = None,
    ) -> Self:
        """Trains the model, starting from the newest checkpoint.

            model.train(lambda: dataset(), max_steps=10_000)

        Args:
            input_fn: Returns a dataset of batches, or the tensors of one batch. A batch is
                `features` or `(features, labels)`. It may take `mode`, `params`, `config` and,
                under a strategy, `input_context`.
            hooks: `SessionRunHook`s that see every step.
            steps: How many more steps to take. With no limit, training ends with the input.
            max_steps: The global step at which to stop, over all calls.
            saving_listeners: `CheckpointSaverListener`s to call around each save.

        Returns:
            This Estimator, so that calls can be chained.

        Raises:
            ValueError: If both limits are given, or one is not above 0, or this task is an
                evaluator or a parameter server.
            TypeError: If a hook or a listener is of another class.
            NanLossDuringTrainingError: If the loss becomes NaN.
        """
        arguments.check_task_trains(self._config)
        arguments.check_step_limits(steps, max_steps)
        listeners = list(check_all(saving_listeners, Listener, "saving_listeners"))
        hooks = list(check_hooks(hooks))
        arguments.check_model_dir(self._model_dir, self._config)
        if max_steps is not None and training.has_reached(self._model_dir, max_steps):
            log.info("Skipping training: a checkpoint has already reached `max_steps`.")
            return self

        hooks += self._convert_train_steps_to_hooks(steps, max_steps)
        config = self._effective_config()
        with profiled(config), roles.training_in_cluster(config):
            loss = self._train_model(input_fn, hooks, listeners)
        log.info("Loss for final step: %s.", loss)
        return self

    def _convert_train_steps_to_hooks(self, steps: int | None, max_steps: int | None) -> list[Hook]:
        return [] if steps is None and max_steps is None else [StepLimit(steps, max_steps)]

    def _train_model(
        self, input_fn: InputFn, hooks: Sequence[Hook], saving_listeners: Sequence[Listener]
    ) -> np.floating | None:
        """Builds the training graph, trains it, and returns the last loss."""
        if self._train_distribution:
            return self._train_model_distributed(input_fn, hooks, saving_listeners)
        return self._train_model_default(input_fn, hooks, saving_listeners)

    def _train_model_default(
        self, input_fn: InputFn, hooks: Sequence[Hook], saving_listeners: Sequence[Listener]
    ) -> np.floating | None:
        """`_train_model` with no strategy: there is one copy of the model."""
        mode = ModeKeys.TRAIN
        with tf.Graph().as_default() as graph, graph.device(self._device_fn):
            v2_summaries = training.add_v2_summary_writer(self._effective_config())
            with self._building_graph():
                step = self._create_and_assert_global_step(graph)
                training.add_global_step_read(step)
                features, labels, input_hooks = self._get_features_and_labels_from_input_fn(
                    input_fn, mode
                )
                with v2_summaries.capturing():
                    spec = self._call_model_fn(features, labels, mode, self.config)
            return self._train_with_estimator_spec(spec, input_hooks, hooks, step, saving_listeners)

    def _train_model_distributed(
        self, input_fn: InputFn, hooks: Sequence[Hook], saving_listeners: Sequence[Listener]
    ) -> np.floating | None:
        """`_train_model` under a strategy: each replica builds the model, and their specs merge."""
        mode, strategy = ModeKeys.TRAIN, self._train_distribution
        warn_ignored(self._config, "device_fn", "`train_distribute` places the ops")

        def build_replica(batch: Nest) -> EstimatorSpec:
            with v2_summaries.capturing():
                return self._call_model_fn(*inputs.split_batch(batch), mode, self.config)

        with tf.Graph().as_default() as graph, replicas.model_scope(strategy):
            v2_summaries = training.add_v2_summary_writer(self._effective_config())
            with self._building_graph():
                iterator, input_hooks = self._get_iterator_from_input_fn(input_fn, mode, strategy)
                step = self._create_and_assert_global_step(graph)
                training.add_global_step_read(step)
                spec = replicas.merged_training_spec(strategy, build_replica, iterator.get_next())
            return self._train_with_estimator_spec(spec, input_hooks, hooks, step, saving_listeners)

    def _train_with_estimator_spec(
        self,
        estimator_spec: EstimatorSpec,
        worker_hooks: Sequence[Hook],
        hooks: Sequence[Hook],
        global_step_tensor: tf.Variable,
        saving_listeners: Sequence[Listener] | None,
    ) -> np.floating | None:
        """Trains the model in the default graph, with checkpoints, summaries and signal handling.

        Args:
            estimator_spec: The model.
            worker_hooks: The hooks that start the input.
            hooks: The hooks that were given to `train`, followed by its step limit.
            global_step_tensor: The global step. The loop looks it up in the graph, as hooks do.
            saving_listeners: The listeners that were given to `train`.

        Returns:
            The last loss, or None if there was no step.
        """
        config = self._effective_config()
        if self._warm_start_settings and not choice.has_checkpoint(config.model_dir):
            warm_start.warm_start(self._warm_start_settings)
        training.add_loss_summary(estimator_spec.loss)
        return training.run_loop(
            estimator_spec, config, worker_hooks, hooks, saving_listeners or []
        )

    # Evaluation

    def evaluate(
        self,
        input_fn: InputFn,
        steps: int | None = None,
        hooks: Iterable[Hook] | None = None,
        checkpoint_path: PathLike | None = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        """Computes the model's metrics, and writes them as summaries in `eval_dir(name)`.

            accuracy = model.evaluate(held_out)["accuracy"]

        Args:
            input_fn: As for `train`.
            steps: The most steps to take. With no limit, evaluation ends with the input.
            hooks: `SessionRunHook`s that see every step.
            checkpoint_path: The checkpoint to use instead of the newest.
            name: Sets this evaluation's summaries apart from those of other data.

        Returns:
            The value of each metric, with "loss" (the mean over batches) and "global_step".

        Raises:
            ValueError: If `steps` is not above 0, if there is no checkpoint at `checkpoint_path`,
                or if a metric is named "loss" or "global_step".
            TypeError: If a hook is not a `SessionRunHook`.
        """
        hooks = check_hooks(hooks)
        limit_hooks = self._convert_eval_steps_to_hooks(steps)
        checkpoint = choose_checkpoint(self._model_dir, checkpoint_path)
        config = self._effective_config()
        with (
            timed(EVALUATION_SET_UP),
            roles.evaluating_in_cluster(config),
            self._graph_reuse(ModeKeys.EVAL, hooks, checkpoint) as reuse,
            tf.Graph().as_default(),
            evaluation.strategy_scope(config),
        ):
            graphs.attach(reuse)
            scaffold, update_op, eval_dict, all_hooks = self._evaluate_build_graph(
                input_fn, [*hooks, *limit_hooks], checkpoint
            )
            return self._evaluate_run(
                checkpoint_path=checkpoint,
                scaffold=scaffold,
                update_op=update_op,
                eval_dict=eval_dict,
                all_hooks=all_hooks,
                output_dir=self.eval_dir(name),
            )

    def eval_dir(self, name: str | None = None) -> str:
        """Says where the summaries of an evaluation go.

        Args:
            name: The `name` that was given to `evaluate`.

        Returns:
            The folder `eval` or `eval_<name>` in `model_dir`.
        """
        return os.path.join(self._model_dir, f"eval_{name}" if name else "eval")

    def _convert_eval_steps_to_hooks(self, steps: int | None) -> list[Hook]:
        arguments.check_step_count(steps, "steps")
        return [] if steps is None else [StopAfterNEvalsHook(steps)]

    def _evaluate_build_graph(
        self,
        input_fn: InputFn,
        hooks: Sequence[Hook] | None = None,
        checkpoint_path: str | None = None,
    ) -> tuple[v1.train.Scaffold, tf.Operation, dict[str, Nest], list[Hook]]:
        """Fills the default graph, and returns the arguments of the same names to `_evaluate_run`.

        Returns:
            `scaffold`, `update_op`, `eval_dict` and `all_hooks`.
        """
        built = self._build_evaluation(input_fn, cluster.evaluation_strategy(self._config))
        self._maybe_warm_start(checkpoint_path)
        graphs.attach(built)
        all_hooks = [*built.input_hooks, *(hooks or ()), *built.spec.evaluation_hooks]
        return built.spec.scaffold, built.update_op, built.values, all_hooks

    def _build_evaluation(
        self, input_fn: InputFn, strategy: tf.distribute.Strategy | None = None
    ) -> evaluation.EvaluationGraph:
        """Builds the input in the default graph, and the model too unless one can be reused."""
        mode, reuse = ModeKeys.EVAL, GraphReuse.current()

        def call_model_fn(features: Nest, labels: Nest) -> EstimatorSpec:
            return self._call_model_fn(features, labels, mode, self.config)

        scope = replicas.model_scope(strategy) if strategy else contextlib.nullcontext()
        with scope, self._building_graph():
            self._create_and_assert_global_step(v1.get_default_graph())
            if strategy:
                iterator, input_hooks = self._get_iterator_from_input_fn(input_fn, mode, strategy)
            else:
                features, labels, input_hooks = self._get_features_and_labels_from_input_fn(
                    input_fn, mode
                )
            if reused := reuse.find(input_hooks):
                return reused
            if strategy:
                built = evaluation.build_replicated_metrics(
                    strategy, call_model_fn, iterator.get_next(), input_hooks
                )
            else:
                built = evaluation.build_metrics(call_model_fn(features, labels), input_hooks)
        return evaluation.with_metrics_initialized(built)

    def _evaluate_run(
        self,
        checkpoint_path: str | None,
        scaffold: v1.train.Scaffold,
        update_op: tf.Operation,
        eval_dict: dict[str, Nest],
        all_hooks: Sequence[Hook],
        output_dir: str,
    ) -> dict[str, Any]:
        """Runs `update_op` on each batch, then fetches, summarizes and returns `eval_dict`."""
        config, weights = self._effective_config(), weights_from(self._model_dir, checkpoint_path)
        return evaluation.run_loop(
            config, weights, scaffold, update_op, eval_dict, all_hooks, output_dir
        )

    # Prediction

    def predict(
        self,
        input_fn: InputFn,
        predict_keys: Iterable[str] | None = None,
        hooks: Iterable[Hook] | None = None,
        checkpoint_path: PathLike | None = None,
        yield_single_examples: bool = True,
    ) -> Iterator[Nest]:
        """Yields the model's predictions until the input ends.

            for row in model.predict(new_examples):
                print(row["class"])

        Args:
            input_fn: As for `train`. Labels are ignored.
            predict_keys: The entries to compute, when the predictions are a dict.
            hooks: `SessionRunHook`s that see every step.
            checkpoint_path: The checkpoint to use instead of the newest.
            yield_single_examples: Whether to split each batch into its rows.

        Yields:
            An array or a dict of arrays, like the spec's `predictions`, for each example or batch.

        Raises:
            ValueError: If `predict_keys` names none of the predictions, if there is no checkpoint
                at `checkpoint_path`, or if the predictions cannot be split into rows.
            TypeError: If a hook is not a `SessionRunHook`.
        """
        mode, hooks = ModeKeys.PREDICT, check_hooks(hooks)
        checkpoint = choose_checkpoint(self._model_dir, checkpoint_path)
        placement.apply_gpu_options(self._effective_config())
        with self._graph_reuse(mode, hooks, checkpoint) as reuse:
            with tf.Graph().as_default() as graph:
                with self._building_graph():
                    self._create_and_assert_global_step(graph)
                    features, input_hooks = self._get_features_from_input_fn(input_fn, mode)
                    built = reuse.find(input_hooks) or prediction.PredictionGraph(
                        graph, self._call_model_fn(features, None, mode, self.config), input_hooks
                    )
                self._maybe_warm_start(checkpoint)
                predictions = self._extract_keys(built.spec.predictions, predict_keys)
                target = SessionTarget(self._session_config, cluster.prediction_master(self.config))
                target = reuse.keep(built, built.spec.prediction_hooks, target)
            weights = weights_from(self._model_dir, checkpoint)
            yield from prediction.run_loop(
                built, predictions, hooks, weights, target, yield_single_examples
            )

    def predictor(
        self,
        serving_input_receiver_fn: ReceiverFn,
        *,
        predict_keys: Iterable[str] | None = None,
        checkpoint_path: PathLike | None = None,
    ) -> Predictor:
        """Builds and restores the model once, to predict for one batch after another.

            with model.predictor(serving_input_receiver_fn) as predict:
                print(predict({"x": rows})["class"])

        Args:
            serving_input_receiver_fn: As for `export_saved_model`. Its receiver tensors are the
                function's inputs.
            predict_keys: The entries to compute, when the predictions are a dict.
            checkpoint_path: The checkpoint to use instead of the newest.

        Returns:
            A function from the arrays of one batch to its predictions.

        Raises:
            ValueError: If `predict_keys` names none of the predictions, or if there is no
                checkpoint at `checkpoint_path`.
        """
        checkpoint = choose_checkpoint(self._model_dir, checkpoint_path)
        placement.apply_gpu_options(self._effective_config())
        with tf.Graph().as_default():
            receiver, spec = self._build_from_receiver(serving_input_receiver_fn, ModeKeys.PREDICT)
            self._maybe_warm_start(checkpoint)
            return Predictor(
                receiver.receiver_tensors,
                self._extract_keys(spec.predictions, predict_keys),
                spec.scaffold,
                weights_from(self._model_dir, checkpoint),
                self._session_config,
            )

    def _extract_keys(
        self, predictions: Predictions, predict_keys: Iterable[str] | None
    ) -> Predictions:
        return prediction.select(predictions, predict_keys)

    # Export

    def export_saved_model(
        self,
        export_dir_base: PathLike,
        serving_input_receiver_fn: ReceiverFn,
        assets_extra: Assets = None,
        as_text: bool = False,
        checkpoint_path: PathLike | None = None,
        experimental_mode: str = ModeKeys.PREDICT,
    ) -> bytes:
        """Writes a SavedModel into a new folder, whose name is the time in seconds.

            path = model.export_saved_model("exports", serving_input_receiver_fn)
            serve = tf.saved_model.load(path).signatures["serving_default"]

        Args:
            export_dir_base: The folder that holds the exports.
            serving_input_receiver_fn: Returns a `ServingInputReceiver`.
            assets_extra: Paths inside `assets.extra`, mapped to the files to copy there.
            as_text: Whether the graph is written as text.
            checkpoint_path: The checkpoint to use instead of the newest.
            experimental_mode: The mode whose graph is exported.

        Returns:
            The path of the new folder.

        Raises:
            ValueError: If there is no receiver function or no checkpoint, or if the checkpoint
                lacks a variable of the model.
        """
        return self._export_all_saved_models(
            export_dir_base,
            {experimental_mode: serving_input_receiver_fn},
            assets_extra=assets_extra,
            as_text=as_text,
            checkpoint_path=checkpoint_path,
            strip_default_attrs=True,
        )

    def export_savedmodel(
        self,
        export_dir_base: PathLike,
        serving_input_receiver_fn: ReceiverFn,
        assets_extra: Assets = None,
        as_text: bool = False,
        checkpoint_path: PathLike | None = None,
        strip_default_attrs: bool = False,
    ) -> bytes:
        """The TensorFlow 1 form of `export_saved_model`.

        Args:
            export_dir_base: The folder that holds the exports.
            serving_input_receiver_fn: Returns a `ServingInputReceiver`.
            assets_extra: Paths inside `assets.extra`, mapped to the files to copy there.
            as_text: Whether the graph is written as text.
            checkpoint_path: The checkpoint to use instead of the newest.
            strip_default_attrs: Whether to leave out the attributes of ops that have their default
                values, so that older releases of TensorFlow can load the graph.

        Returns:
            The path of the new folder.

        Raises:
            ValueError: As for `export_saved_model`.
        """
        return self._export_all_saved_models(
            export_dir_base,
            {ModeKeys.PREDICT: serving_input_receiver_fn},
            assets_extra=assets_extra,
            as_text=as_text,
            checkpoint_path=checkpoint_path,
            strip_default_attrs=strip_default_attrs,
        )

    def experimental_export_all_saved_models(
        self,
        export_dir_base: PathLike,
        input_receiver_fn_map: Mapping[str, ReceiverFn],
        assets_extra: Assets = None,
        as_text: bool = False,
        checkpoint_path: PathLike | None = None,
    ) -> bytes:
        """Writes a SavedModel with one graph for each of several modes.

        Args:
            export_dir_base: The folder that holds the exports.
            input_receiver_fn_map: The modes to export, each with its input receiver function.
            assets_extra: Paths inside `assets.extra`, mapped to the files to copy there.
            as_text: Whether the graphs are written as text.
            checkpoint_path: The checkpoint to use instead of the newest.

        Returns:
            The path of the new folder.

        Raises:
            ValueError: As for `export_saved_model`.
        """
        return self._export_all_saved_models(
            export_dir_base,
            input_receiver_fn_map,
            assets_extra=assets_extra,
            as_text=as_text,
            checkpoint_path=checkpoint_path,
            strip_default_attrs=True,
        )

    def _export_all_saved_models(
        self,
        export_dir_base: PathLike,
        input_receiver_fn_map: Mapping[str, ReceiverFn],
        assets_extra: Assets = None,
        as_text: bool = False,
        checkpoint_path: PathLike | None = None,
        strip_default_attrs: bool = True,
    ) -> bytes:
        """Does the work of every public export method."""
        modes = exporting.modes_to_export(input_receiver_fn_map)
        checkpoint = exporting.checkpoint_to_export(
            self._model_dir, checkpoint_path, self._warm_start_settings
        )
        base = path_text(export_dir_base, "export_dir_base")
        placement.apply_gpu_options(self._effective_config())
        with timed(EXPORT), versions.new_version(base) as (draft_dir, final_dir):
            builder = saved_model.new_builder(draft_dir)
            for mode in modes:
                save_variables = mode == modes[0]
                self._add_meta_graph_for_mode(
                    builder,
                    input_receiver_fn_map,
                    checkpoint,
                    save_variables,
                    mode=mode,
                    strip_default_attrs=strip_default_attrs,
                )
            builder.save(as_text)
            saved_model.copy_extra_assets(assets_extra, draft_dir)
        return tf.compat.as_bytes(final_dir)

    def _add_meta_graph_for_mode(
        self,
        builder: v1.saved_model.Builder,
        input_receiver_fn_map: Mapping[str, ReceiverFn],
        checkpoint_path: PathLike,
        save_variables: bool = True,
        mode: str = ModeKeys.PREDICT,
        export_tags: Sequence[str] | None = None,
        check_variables: bool = True,
        strip_default_attrs: bool = True,
    ) -> None:
        """Builds the graph of one mode, and adds it to a SavedModel.

        Args:
            builder: Collects the graphs of the SavedModel.
            input_receiver_fn_map: It has the input receiver function for `mode`.
            checkpoint_path: The checkpoint that holds the weights.
            save_variables: Whether the weights are written too, as they must be with the first
                graph and no other.
            mode: The mode to call the `model_fn` in.
            export_tags: The tags of the graph. By default, those of its mode.
            check_variables: Whether to restore the checkpoint, which shows that it fits the graph.
            strip_default_attrs: As for `export_savedmodel`.
        """
        if save_variables and not check_variables:
            raise ValueError(
                "Variables can be saved only once they are restored, but `check_variables` is "
                "False. Make it True, or make `save_variables` False."
            )
        weights = weights_from(self._model_dir, checkpoint_path) if check_variables else None
        with tf.Graph().as_default():
            receiver, spec = self._build_from_receiver(input_receiver_fn_map[mode], mode)
            saved_model.add_graph(
                builder,
                mode,
                receiver,
                spec,
                weights,
                self._session_config,
                tags=export_tags,
                save_variables=save_variables,
                strip_default_attrs=strip_default_attrs,
            )

    def _build_from_receiver(
        self, receiver_fn: ReceiverFn, mode: str
    ) -> tuple[saved_model.InputReceiver, EstimatorSpec]:
        """Fills the default graph with an input receiver, and the model that it feeds."""
        with self._building_graph():
            self._create_and_assert_global_step(v1.get_default_graph())
            receiver = receiver_fn()
            features, labels = exporting.features_of(receiver), getattr(receiver, "labels", None)
            return receiver, self._call_model_fn(features, labels, mode, self.config)

    # Checkpoints

    def latest_checkpoint(self) -> str | None:
        """Finds the newest checkpoint that shows no damage.

        Returns:
            Its path, or None if nothing has been saved.

        Raises:
            tf.errors.DataLossError: If there are checkpoints, and all of them are damaged.
        """
        wait_for_own_saves()
        return choice.latest(self._model_dir)

    def get_variable_names(self) -> list[str]:
        """Lists the variables in the newest checkpoint.

        Returns:
            Their names, sorted.

        Raises:
            ValueError: If there is no checkpoint.
        """
        return self._read_checkpoint(lambda reader: sorted(reader.get_variable_to_shape_map()))

    def get_variable_value(self, name: str) -> Any:
        """Reads one variable from the newest checkpoint.

        Args:
            name: One of `get_variable_names()`, with or without ":0" at its end.

        Returns:
            A NumPy array or scalar.

        Raises:
            ValueError: If there is no checkpoint.
            tf.errors.NotFoundError: If it has no such variable.
        """
        key = name.removesuffix(":0")
        value = self._read_checkpoint(
            lambda reader: reader.get_tensor(key) if reader.has_tensor(key) else None
        )
        if value is None:
            message = (
                f"The checkpoint in {self._model_dir} has no variable {name!r}. "
                "`get_variable_names()` lists those that it has."
            )
            raise tf.errors.NotFoundError(None, None, message)
        return value

    def _read_checkpoint(self, read: Callable[[Any], T]) -> T:
        """Returns `read(reader)`, for a reader of the newest checkpoint that is not damaged."""
        wait_for_own_saves()
        if not choice.has_checkpoint(self._model_dir):
            raise ValueError(f"There is no checkpoint in {self._model_dir}. Train first.")
        result: Any = choice.use(self._model_dir, lambda prefix: read(health.open_reader(prefix)))
        return result

    def _maybe_warm_start(self, checkpoint_path: str | None) -> None:
        """Warm-starts the default graph, unless there is a checkpoint to restore."""
        if self._warm_start_settings and not checkpoint_path:
            warm_start.warm_start(self._warm_start_settings)

    # Calling the user's functions

    @contextlib.contextmanager
    def _building_graph(self) -> Iterator[None]:
        """Spans the calls of the user's functions that fill a new default graph."""
        seed = self._config.tf_random_seed
        v1.set_random_seed(seed)
        with keras_state.graph_scope():
            yield
        if (actual := v1.get_default_graph().seed) != seed:
            warn_ignored(self._config, "tf_random_seed", f"the program sets it to {actual}")

    def _create_global_step(self, graph: tf.Graph) -> tf.Variable:
        return v1.train.create_global_step(graph)

    def _create_and_assert_global_step(self, graph: tf.Graph) -> tf.Variable:
        step = self._create_global_step(graph)
        v1.train.assert_global_step(step)
        return step

    def _get_features_and_labels_from_input_fn(
        self, input_fn: InputFn, mode: str
    ) -> tuple[Nest, Nest, list[Hook]]:
        """Returns the features, the labels or None, and the hooks that start the input."""
        return inputs.parse_input_fn_result(self._call_input_fn(input_fn, mode))

    def _get_features_from_input_fn(self, input_fn: InputFn, mode: str) -> tuple[Nest, list[Hook]]:
        """Returns the features to predict for, and the hooks that start the input."""
        features, _, input_hooks = inputs.parse_input_fn_result(self._call_input_fn(input_fn, mode))
        self._validate_features_in_predict_input(features)
        return features, input_hooks

    def _validate_features_in_predict_input(self, result: Nest) -> None:
        """Warns if the graph of the features `result` has no input that can run out."""
        if not inputs.input_can_end():
            log.warning(
                "input_fn returned tensors that never run out, so `predict` will repeat them for "
                "ever. Return a tf.data.Dataset."
            )

    def _get_iterator_from_input_fn(
        self, input_fn: InputFn, mode: str, distribution: tf.distribute.Strategy | None = None
    ) -> tuple[ReplicaIterator | v1.data.Iterator, list[Hook]]:
        """Returns an iterator over the dataset of `input_fn`, and the hooks that start it.

        With a `distribution`, its `get_next` has a batch for each replica of that strategy.
        """
        if distribution is None:
            hook = inputs.DatasetInitializerHook(self._call_input_fn(input_fn, mode))
            return hook.iterator, [hook]
        with distribution.scope():
            context = inputs.input_context(distribution, self._config, mode)
            dataset = self._call_input_fn(input_fn, mode, context)
            iterator = inputs.replica_iterator(dataset, distribution, self._config, mode)
        return iterator, [iterator]

    def _call_input_fn(
        self, input_fn: InputFn, mode: str, input_context: tf.distribute.InputContext | None = None
    ) -> tf.data.Dataset | Nest:
        """Calls `input_fn` on the CPU, with the arguments that it asks for."""
        offered = {"mode": mode, "params": self.params, "config": self.config}
        if input_context is not None:
            offered["input_context"] = input_context
        with tf.device("/cpu:0"):
            return call_with(input_fn, **offered)

    def _call_model_fn(
        self, features: Nest, labels: Nest, mode: str, config: RunConfig
    ) -> EstimatorSpec:
        """Calls the `model_fn` with the arguments that it asks for."""
        names = fn_args(self._model_fn)
        if labels is not None and "labels" not in names:
            raise ValueError(
                "input_fn returns labels, but model_fn has no `labels` argument. Add it, or "
                "return the features alone."
            )

        def call() -> EstimatorSpec:
            values = (features, labels, mode, self.params, config)
            offered = zip(arguments.MODEL_FN_ARGUMENTS, values, strict=True)
            spec = convert_for_replicas(self._model_fn)(**{k: v for k, v in offered if k in names})
            if not isinstance(spec, EstimatorSpec):
                raise ValueError(f"model_fn must return an EstimatorSpec. Received: {spec!r}")
            return spec

        return keras_state.call_model_fn(call, mode)

    # Settings

    def _effective_config(self) -> RunConfig:
        """The config, with the two attributes that a subclass may have changed since."""
        config = copy.copy(self._config)
        config._model_dir = path_text(self._model_dir, "model_dir")
        config._session_config = self._session_config
        return config

    @functools.cached_property
    def _graph_cache(self) -> GraphCache:
        return GraphCache()

    def _graph_reuse(self, mode: str, hooks: Sequence[Hook], checkpoint: str | None) -> GraphReuse:
        """Decides whether a call of `evaluate` or `predict` may reuse the graph of the last one."""
        # Only a restore undoes all that an earlier call did, so reuse needs a checkpoint.
        if not (self._config.reuse_graphs and checkpoint):
            return GraphReuse()
        reuse = GraphReuse(self._graph_cache, mode, hooks)
        for method in ("_evaluate_build_graph", "_evaluate_run") if mode == ModeKeys.EVAL else ():
            if overrides(self, method, EstimatorV1):
                reuse.decline(f"`{method}` is overridden, and may expect a new graph")
        return reuse

    def _assert_members_are_not_overridden(self) -> None:
        """Does nothing, since any member may be overridden. Programs for 2.15 replace this."""


class Estimator(EstimatorV1):
    """A model given as a function, with its state kept in a folder.

        model = Estimator(model_fn, "model", params={"rate": 0.1})
        model.train(input_fn, steps=1000)
        print(model.evaluate(held_out))

    Each call builds a new graph, and restores the newest checkpoint into it.

    Args:
        model_fn: Builds the model and returns an `EstimatorSpec`. It takes `features`, and any
            of `labels`, `mode`, `params` and `config`.
        model_dir: Where checkpoints and summaries go. By default, the config's folder, or else
            a temporary one.
        config: A `RunConfig`.
        params: Anything that `model_fn` and `input_fn` should get a copy of.
        warm_start_from: A checkpoint, a SavedModel or a `WarmStartSettings` that supplies
            initial weights.

    Raises:
        ValueError: If `model_fn` takes other arguments than those, or does not take the `params`
            that were given, or if `model_dir` and `config` name different folders.
    """

    @property
    def export_savedmodel(self) -> NoReturn:  # type: ignore[override]
        """Raises an AttributeError, because TensorFlow 2 renamed it `export_saved_model`."""
        raise AttributeError(
            "Only tf.compat.v1.estimator.Estimator has `export_savedmodel`. Call "
            "`export_saved_model`, which takes the same arguments but for `strip_default_attrs`."
        )
