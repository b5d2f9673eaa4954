"""TensorFlow's `ProfilerHook`, which a program can also create outside a graph."""

import tensorflow as tf
from tensorflow.compat import v1

from ..._tf.session import set_profile_writer
from ...paths import PathLike, as_text


class ProfilerHook(v1.train.ProfilerHook):
    """Writes the timeline of a step now and then, as `timeline-<step>.json` and for TensorBoard.

        model.train(input_fn, hooks=[ProfilerHook(save_steps=1000, output_dir="profiles")])

    Args:
        save_steps: The steps between two timelines.
        save_secs: The seconds between two timelines.
        output_dir: The folder for them. By default, the current one.
        show_dataflow: Whether a timeline joins each op to those that use its results.
        show_memory: Whether a timeline shows the size and lifetime of each tensor.

    Raises:
        ValueError: Unless exactly one of `save_steps` and `save_secs` is given.
    """

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: PathLike = "",
        show_dataflow: bool = True,
        show_memory: bool = False,
    ) -> None:
        self._profile_dir = as_text(output_dir, "output_dir") if output_dir else ""
        # The base class opens a summary writer, which TensorFlow refuses to do in eager mode.
        with (tf.Graph() if tf.executing_eagerly() else v1.get_default_graph()).as_default():
            super().__init__(save_steps, save_secs, self._profile_dir, show_dataflow, show_memory)

    def begin(self) -> None:
        # An earlier call of `train` may have closed the folder's writer.
        set_profile_writer(self, v1.summary.FileWriterCache.get(self._profile_dir))
        super().begin()
