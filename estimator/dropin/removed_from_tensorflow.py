"""Functions that TensorFlow has removed, and that older programs import."""

from typing import NoReturn

import tensorflow as tf


def experimental_list_devices() -> list[str]:
    """The full names of this process's devices."""
    return [
        tf.DeviceSpec.from_string(device.name)
        .replace(job="localhost", replica=0, task=0)
        .to_string()
        for device in tf.config.list_logical_devices()
    ]


def multi_gpu_model(
    model: object, gpus: object, cpu_merge: bool = True, cpu_relocation: bool = False
) -> NoReturn:
    """Can be imported, since many programs import it and call it only on several GPUs."""
    raise NotImplementedError(
        f"multi_gpu_model was called with gpus={gpus!r}, but TensorFlow has removed it and it is "
        "not provided. Build the model in the scope of a tf.distribute.MirroredStrategy, or run "
        "the program on one GPU."
    )
