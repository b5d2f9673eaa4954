"""The optimizers of `tf.contrib` that add something to another optimizer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from ..._tf.recipes import slice_of
from ...recipes.variables import by_name

Gradients = Iterable[tuple[tf.Tensor | tf.IndexedSlices | None, tf.Variable]]


class _Wrapper(v1.train.Optimizer):
    """Leaves everything to the optimizer inside."""

    def __init__(self, optimizer: v1.train.Optimizer, prefix: str = "") -> None:
        super().__init__(use_locking=False, name=prefix + optimizer.get_name())
        self._optimizer = optimizer

    def compute_gradients(self, *args: Any, **kwargs: Any) -> Gradients:
        return self._optimizer.compute_gradients(*args, **kwargs)

    def apply_gradients(
        self,
        grads_and_vars: Gradients,
        global_step: tf.Variable | None = None,
        name: str | None = None,
    ) -> tf.Operation:
        return self._optimizer.apply_gradients(grads_and_vars, global_step, name)

    def get_slot(self, var: tf.Variable, name: str) -> tf.Variable | None:
        return self._optimizer.get_slot(var, name)

    def get_slot_names(self) -> list[str]:
        return self._optimizer.get_slot_names()

    def variables(self) -> list[tf.Variable]:
        return self._optimizer.variables()


class _Clipping(_Wrapper):
    def __init__(self, optimizer: v1.train.Optimizer, clip_norm: float | tf.Tensor) -> None:
        super().__init__(optimizer, "ClipByNorm")
        self._clip_norm = clip_norm

    def apply_gradients(
        self,
        grads_and_vars: Gradients,
        global_step: tf.Variable | None = None,
        name: str | None = None,
    ) -> tf.Operation:
        gradients, variables = zip(*grads_and_vars, strict=True)
        clipped, _ = tf.clip_by_global_norm(gradients, self._clip_norm)
        return super().apply_gradients(zip(clipped, variables, strict=True), global_step, name)


def clip_gradients_by_norm(
    optimizer: v1.train.Optimizer, clip_norm: float | tf.Tensor
) -> v1.train.Optimizer:
    """Has an optimizer scale its gradients down whenever their global norm is too large.

    Args:
        optimizer: The optimizer that applies them.
        clip_norm: The largest norm.

    Returns:
        An optimizer to use in its place.
    """
    return _Clipping(optimizer, clip_norm)


class TowerOptimizer(_Wrapper):
    """The optimizer for `replicate_model_fn`. With its one tower, there is nothing to gather.

    Args:
        optimizer_or_optimizer_fn: An optimizer, or a function that makes one.
    """

    def __init__(
        self, optimizer_or_optimizer_fn: v1.train.Optimizer | Callable[[], v1.train.Optimizer]
    ) -> None:
        given = optimizer_or_optimizer_fn
        super().__init__(given() if callable(given) else given)


class MovingAverageOptimizer(_Wrapper):
    """Keeps a moving average of each variable that an optimizer trains.

    Args:
        opt: That optimizer.
        average_decay: The `decay` of the `ExponentialMovingAverage`.
        num_updates: Its `num_updates`.
        sequential_update: Whether the averages wait for the step's update, or race with it.
    """

    def __init__(
        self,
        opt: v1.train.Optimizer,
        average_decay: float = 0.9999,
        num_updates: tf.Tensor | None = None,
        sequential_update: bool = True,
    ) -> None:
        super().__init__(opt)
        self._ema = v1.train.ExponentialMovingAverage(average_decay, num_updates)
        self._sequential_update = sequential_update
        self._partners: dict[str, tf.Variable] = {}

    def apply_gradients(
        self,
        grads_and_vars: Gradients,
        global_step: tf.Variable | None = None,
        name: str | None = None,
    ) -> tf.Operation:
        """Updates the variables and their averages.

        Args:
            grads_and_vars: As for `Optimizer.apply_gradients`.
            global_step: As for `Optimizer.apply_gradients`.
            name: As for `Optimizer.apply_gradients`.

        Returns:
            The training op.
        """
        pairs = list(grads_and_vars)
        update = super().apply_gradients(pairs, global_step, name)
        trained = [variable for gradient, variable in pairs if gradient is not None]
        with tf.control_dependencies([update] if self._sequential_update else []):
            averaging = self._ema.apply(trained)
        for variable in trained:
            average = self._ema.average(variable)
            self._partners |= {variable.name: average, average.name: variable}
        return tf.group(update, averaging, name="train_with_avg")

    def swapping_saver(
        self,
        var_list: Sequence[tf.Variable] | Mapping[str, Any] | None = None,
        name: str = "swapping_saver",
        **kwargs: Any,
    ) -> v1.train.Saver:
        """Makes a saver that stores each average under its variable's name, and vice versa.

        A plain saver that restores such a checkpoint gets the averages as its weights.

        Args:
            var_list: What to save, as for `Saver`. The default is all global variables.
            name: The saver's name.
            **kwargs: Other arguments of `Saver`.

        Returns:
            The saver.

        Raises:
            RuntimeError: If no gradients have been applied yet.
            ValueError: If `var_list` has a variable without its average, or the reverse.
        """
        if not self._partners:
            raise RuntimeError("Call minimize or apply_gradients before swapping_saver.")
        if not isinstance(var_list, Mapping):
            var_list = by_name(v1.global_variables() if var_list is None else var_list)
        saved = {variable.name for variable in tf.nest.flatten(dict(var_list))}

        def partner(variable: tf.Variable) -> tf.Variable:
            other = self._partners.get(variable.name, variable)
            if other.name not in saved:
                raise ValueError(f"var_list has {variable.name}, so it also needs {other.name}.")
            return other

        swapped = tf.nest.map_structure(partner, dict(var_list))
        for key, parts in swapped.items():
            # To a saver, a list means the slices of a partitioned variable.
            if isinstance(parts, list) and not slice_of(parts[0]):
                (swapped[key],) = parts
        return v1.train.Saver(swapped, name=name, **kwargs)
