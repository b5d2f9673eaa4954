"""XLNet: pretraining and resuming through `train.py`, which has its own copy of TPUEstimator."""

import json
from pathlib import Path

import numpy as np

from .harness import Side, Trial, checkpoint_values, copy_model_folder, logged_scalars

REPOSITORY = "zihangdai/xlnet"
COMMIT = "bbaa3a6"
SWITCH = "--tf1"
PACKAGES = ["sentencepiece==0.2.0"]
REFERENCE_PACKAGES = ["sentencepiece==0.1.99"]

LENGTH = 8
# XLNet finds its data by a name that is made from these flags.
DATA_FLAGS = f"--train_batch_size=2 --seq_len={LENGTH} --reuse_len=4 --nobi_data --num_predict=2"
DATA_NAME = f"train-0-0.bsz-2.seqlen-{LENGTH}.reuse-4.uni.alpha-6.beta-1.fnp-2"
# With `perm_size=1` there is only one order of prediction, so both sides see the same batches.
TRAINING_FLAGS = (
    "--nouse_tpu --num_core_per_host=1 --perm_size=1 --n_layer=1 --d_model=8 --d_embed=8 "
    "--n_head=2 --d_head=4 --d_inner=8 --learning_rate=0.01 --adam_epsilon=1e-4 --warmup_steps=3 "
    "--save_steps=2"
)
# XLNet was written for 1.13. On the reference alone, this restores two names that 1.15 had moved.
START_ON_1_15 = """
import os, runpy, sys, types
from tensorflow.contrib.tpu.python.tpu import tpu_context
from tensorflow.core.protobuf.tpu import compilation_result_pb2
from tensorflow_estimator.python.estimator.tpu.tpu_context import _get_tpu_context

protos = sys.modules["tensorflow.contrib.tpu.proto"] = types.ModuleType("proto")
protos.compilation_result_pb2 = compilation_result_pb2
tpu_context._get_tpu_context = lambda *args: _get_tpu_context(*args, embedding_config_spec=None)
del sys.argv[0]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def write_records(folder: Path) -> None:
    import tensorflow as tf

    records = f"{DATA_NAME}.tfrecords"
    with tf.io.TFRecordWriter(str(folder / records)) as writer:
        for tokens in np.random.default_rng(0).integers(10, 30, (4, LENGTH + 1)):
            features = {
                "input": tokens[:-1],
                "target": tokens[1:],
                "seg_id": np.arange(LENGTH) // 4,
                "label": [1],
                "is_masked": [0, 0, 1, 0, 0, 1, 0, 0],
            }
            example = tf.train.Example()
            for key, values in features.items():
                example.features.feature[key].int64_list.value.extend(values)
            writer.write(example.SerializeToString())
    info = {"filenames": [records], "num_batch": 2}
    (folder / f"record_info-{DATA_NAME}.json").write_text(json.dumps(info))


def check(trial: Trial) -> None:
    write_records(trial.data)

    def train(side: Side, model_dir: str, steps: int) -> None:
        side.run(
            *(["-c", START_ON_1_15] if side is trial.reference else []),
            *[trial.source / "train.py", *DATA_FLAGS.split(), *TRAINING_FLAGS.split()],
            *["--record_info_dir", trial.data, "--model_dir", model_dir, "--train_steps", steps],
        )

    train(trial.reference, "model", 2)
    copy_model_folder(trial.reference.folder / "model", trial.here.folder / "model")
    for side in trial.sides:
        train(side, "model", 6)
    folders = [side.folder / "model" for side in trial.sides]
    trial.compare("loss", *(logged_scalars(folder, "loss")[3] for folder in folders))
    trial.compare("variables", *map(checkpoint_values, folders))
    train(trial.here, "new", 2)
