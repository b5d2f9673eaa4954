"""The public hook that asks for its checkpoints to be written in the background."""

from tensorflow.compat import v1


class AsyncCheckpointSaverHook(v1.train.CheckpointSaverHook):
    """A `CheckpointSaverHook` that saves as under `RunConfig(async_checkpoints=True)`.

        model.train(input_fn, hooks=[AsyncCheckpointSaverHook(model.model_dir, save_steps=1000)])

    In a `MonitoredSession` of your own, outside an Estimator, its saves block.

    Args:
        checkpoint_dir: The folder of the checkpoints.
        save_secs: The seconds from one save to the next.
        save_steps: The steps from one save to the next.
        saver: The `Saver` to use. By default, that of `scaffold`, or else the graph's.
        checkpoint_basename: The name of a checkpoint, before its step.
        scaffold: A `Scaffold` whose saver is to be used.
        listeners: `CheckpointSaverListener`s to call before each save and after its commit.

    Raises:
        ValueError: Unless exactly one of `save_secs` and `save_steps` is given, or if both `saver`
            and `scaffold` are.
    """

    def __init__(
        self,
        checkpoint_dir: str,
        save_secs: float | None = None,
        save_steps: int | None = None,
        saver: v1.train.Saver | None = None,
        checkpoint_basename: str = "model.ckpt",
        scaffold: v1.train.Scaffold | None = None,
        listeners: list[v1.train.CheckpointSaverListener] | None = None,
    ) -> None:
        super().__init__(
            checkpoint_dir, save_secs, save_steps, saver, checkpoint_basename, scaffold, listeners
        )
