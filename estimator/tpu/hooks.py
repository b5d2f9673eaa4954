"""The hooks that a `TPUEstimator` adds."""

import tensorflow as tf

from .._tf.tpu import summary_writer_initializers
from ..loop.event_writers import summary_writer


class HostCallHook(tf.compat.v1.train.SessionRunHook):
    """Runs what a `host_call` returned with each step, with its summary writers open."""

    def __init__(self, fetches: object) -> None:
        self._fetches = fetches

    def begin(self) -> None:
        self._open_writers = summary_writer_initializers()
        self._flush_writers = [
            tf.raw_ops.FlushSummaryWriter(writer=op.inputs[0]) for op in self._open_writers
        ]

    def after_create_session(self, session: tf.compat.v1.Session, coord: object) -> None:
        session.run(self._open_writers)

    def before_run(self, run_context: object) -> tf.compat.v1.train.SessionRunArgs:
        return tf.compat.v1.train.SessionRunArgs(self._fetches)

    def end(self, session: tf.compat.v1.Session) -> None:
        session.run(self._flush_writers)


class SpeedHook(tf.compat.v1.train.SessionRunHook):
    """Logs steps and examples per second, and summarizes them if there is a `directory`."""

    def __init__(
        self,
        timer: tf.compat.v1.train.SecondOrStepTimer,
        batch_size: int | None,
        directory: str | None,
    ) -> None:
        self._timer = timer
        self._counts_per_step = {"global_step/sec": 1}
        if batch_size:
            self._counts_per_step["examples/sec"] = batch_size
        self._directory = directory

    def begin(self) -> None:
        self._step = tf.compat.v1.train.get_global_step().read_value()
        self._writer = summary_writer(self._directory) if self._directory else None

    def after_run(
        self, run_context: tf.compat.v1.train.SessionRunContext, run_values: object
    ) -> None:
        step = run_context.session.run(self._step)
        if not self._timer.should_trigger_for_step(step):
            return
        seconds, steps = self._timer.update_last_triggered_step(step)
        if not seconds:
            return
        for tag, count in self._counts_per_step.items():
            rate = count * steps / seconds
            tf.get_logger().info("%s: %g", tag, rate)
            if self._writer:
                value = tf.compat.v1.Summary.Value(tag=tag, simple_value=rate)
                self._writer.add_summary(tf.compat.v1.Summary(value=[value]), step)

    def end(self, session: tf.compat.v1.Session) -> None:
        if self._writer:
            self._writer.flush()
