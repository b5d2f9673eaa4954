"""Ends training when the loss is NaN."""

import tensorflow as tf
from tensorflow.compat import v1

from ..state import TrainingState
from .base import ScheduledHook


class NanCheckHook(ScheduledHook):
    """Raises `NanLossDuringTrainingError` when the loss is NaN."""

    def __init__(self, state: TrainingState) -> None:
        self._state = state

    def is_due(self) -> bool:
        return self._state.loss_is_nan

    def after_run(self, run_context: object, run_values: object) -> None:
        message = (
            f"The loss is NaN at step {self._state.step}. The likely causes are a learning rate "
            "that is too high, NaN in the input, or a log or a division that reached zero. The "
            "weights of this step were not saved."
        )
        tf.get_logger().error(message)
        error = v1.train.NanLossDuringTrainingError(message)
        if hasattr(error, "add_note"):  # The class prints a fixed text, whatever it is given.
            error.add_note(message)
        raise error
