"""The helpers of `tf.contrib.learn.datasets.base`."""

import collections
import os
import tempfile
import urllib.request

import tensorflow as tf

Dataset = collections.namedtuple("Dataset", "data target")
Datasets = collections.namedtuple("Datasets", "train validation test")


def maybe_download(filename: str, work_directory: str, source_url: str) -> str:
    """Downloads a file, unless it is there already.

    Args:
        filename: The name to store it under.
        work_directory: The folder to store it in.
        source_url: Where to get it.

    Returns:
        Its path.
    """
    path = os.path.join(work_directory, filename)
    if not tf.io.gfile.exists(path):
        tf.io.gfile.makedirs(work_directory)
        with tempfile.TemporaryDirectory() as scratch:
            downloaded, _ = urllib.request.urlretrieve(source_url, os.path.join(scratch, "file"))
            tf.io.gfile.copy(downloaded, f"{path}.incomplete", overwrite=True)
        tf.io.gfile.rename(f"{path}.incomplete", path)
    return path
