"""DELTA's keyword spotter: training, resuming, evaluating, inferring and exporting.

It is the one `EstimatorSolver` task that runs on Python 3.7 and later. The emotion and speaker
tasks end their generators with `raise StopIteration`, which is an error since then. This
solver's `train_and_eval` is left out: it adds a second batch axis for its second exporter.

DELTA loads its library of C++ ops at import, though this model uses none of them. Compile it
against each TensorFlow, as `SOURCES/delta-ops/here/x_ops.so` and `.../reference/x_ops.so`. The op
definitions in `core/ops/kernels/x_ops.cc` are enough.
"""

import json
import shutil
import struct
from pathlib import Path

import numpy as np

from .harness import Side, Trial, checkpoint_values, copy_model_folder, logged_scalars

REPOSITORY = "Delta-ML/delta"
COMMIT = "31dfebc"
SWITCH = "--legacy"
PACKAGES = REFERENCE_PACKAGES = tuple(
    """tensorflow-addons==0.23.0 typeguard==2.13.3 librosa==0.11.0 lazy-loader kaldiio espnet==0.9.5
    soundfile cffi pycparser matplotlib contourpy cycler fonttools kiwisolver pyparsing seqeval
    rouge sacrebleu portalocker colorama lxml regex tabulate hurry.filesize deepdiff orderly-set
    wget pillow pyyaml textgrid""".split()  # noqa: SIM905
)

WINDOWS, FRAMES, DEPTH = 6, 8, 3
# DELTA's way to receive predictions is a class that the configuration names.
POSTPROCESSOR = """
import numpy as np
from delta.utils.register import registers

@registers.postprocess.register
class SaveScores:
    def __init__(self, config):
        pass

    def __call__(self, predictions, log_verbose):
        np.save("scores", np.concatenate([batch["softmax"] for batch in predictions]))
"""
# DELTA imports a function that Keras 2.4 removed, so 2.15.1 cannot start it without this.
REFERENCE_STARTER = """
import runpy, sys
import tensorflow.keras.utils

tensorflow.keras.utils.multi_gpu_model = None
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def write_features(folder: Path) -> None:
    """Writes HTK features. Every other window has all eight labels, and so holds the keyword."""
    frames = WINDOWS * FRAMES + 1
    values = np.random.default_rng(0).normal(size=(frames, DEPTH)).astype(">f4")
    header = struct.pack("!2i2h", frames, 100000, 4 * DEPTH, 9)
    (folder / "features").write_bytes(header + values.tobytes())
    np.resize(np.array([*range(FRAMES), *[8] * FRAMES], np.int32), frames).tofile(folder / "labels")
    (folder / "list").write_text(f"{folder}/features\n{folder}/labels\nunused\n")
    (folder / "cmvn").write_text("0.0 1.0\n" * 2 * DEPTH)


def configuration(data: Path, model: str) -> dict[str, object]:
    audio = {"window_len": FRAMES, "window_shift": FRAMES, "feat_dim": DEPTH, "delta_order": 1}
    audio |= {"delta_wind": 1, "splice_frame": False, "left_context": 0, "right_context": 0}
    task = {
        "name": "KwsClsTask",
        "audio": {**audio, "cmvn_path": str(data / "cmvn")},
        "classes": {"num": 2, "vocab": {"other": 0, "keyword": 1}},
    }
    # One batch holds all windows, so the order in which they are shuffled does not matter.
    optimizer = {"name": "momentum", "epochs": 2, "batch_size": WINDOWS, "clip_global_norm": 3.0}
    optimizer |= {"loss": "CrossEntropyLoss", "label_smoothing": 0.1, "weight_decay": 0.01}
    rate = {"type": "exp_decay", "rate": 0.05, "decay_rate": 0.9, "decay_steps": 2}
    session = {"allow_soft_placement": True, "log_device_placement": False, "allow_growth": True}
    session |= {"intra_op_parallelism_threads": 1, "inter_op_parallelism_threads": 1}
    network = {"kernel_size": 3, "strides": 1, "num_layers": 2}
    return {
        "custom_modules": "save_scores",
        "data": {
            "task": task,
            **{part: {"paths": str(data / "list")} for part in ("train", "eval")},
        },
        "model": {"name": "TdnnKwsModel", "type": "raw", "net": network},
        "solver": {
            "name": "KwsSolver",
            "adversarial": {"enable": False},
            "model_average": {"enable": False},
            "optimizer": {**optimizer, "learning_rate": rate},
            "postproc": {"name": "SaveScores"},
            "saver": {"model_path": model, "max_to_keep": 2, "save_summary_steps": 1},
            "run_config": {
                **session,
                "debug": False,
                "tf_random_seed": 1,
                "log_step_count_steps": 1,
            },
        },
    }


def install(trial: Trial, side: Side) -> None:
    """Gives a side its own copy of the code, since the library must lie beside it."""
    library = trial.source.parent / "delta-ops" / side.name / "x_ops.so"
    if not library.exists():
        raise FileNotFoundError(f"{library} is missing. The top of {__file__} says what it is.")
    for package in ("delta", "core"):
        shutil.copytree(trial.source / package, side.folder / "code" / package, symlinks=True)
    shutil.copy(library, side.folder / "code/core/ops")
    (side.folder / "save_scores.py").write_text(POSTPROCESSOR)
    side.import_paths[:] = [side.folder / "code"]


def check(trial: Trial) -> None:
    def run(side: Side, command: str, model: str = "model") -> None:
        path = side.folder / f"{model}.json"
        path.write_text(json.dumps(configuration(trial.data, str(side.folder / model))))
        side.run("code/delta/main.py", "--config", path, "--cmd", command)

    write_features(trial.data)
    for side in trial.sides:
        install(trial, side)
    trial.reference.command += ["-c", REFERENCE_STARTER]
    run(trial.reference, "train", "start")
    run(trial.here, "train", "new")
    for side in trial.sides:
        copy_model_folder(trial.reference.folder / "start", side.folder / "model")
        for command in ("train", "eval", "infer", "export_model"):
            run(side, command)

    models = [side.folder / "model" for side in trial.sides]
    trial.compare("losses", *(logged_scalars(model, "loss") for model in models))
    trial.compare("weights", *map(checkpoint_values, models))
    trial.compare("metrics", *(read_metrics(model / "eval/metrics.txt") for model in models))
    trial.compare("predictions", *(np.load(side.folder / "scores.npy") for side in trial.sides))
    trial.compare("exported predictions", *map(exported_scores, models))


def read_metrics(path: Path) -> dict[str, float]:
    pairs = (line.split(": ") for line in path.read_text().splitlines())
    return {name: float(value) for name, value in pairs}


def exported_scores(model: Path) -> np.ndarray:
    import tensorflow as tf

    (folder,) = (model / "export").iterdir()
    loaded = tf.saved_model.load(str(folder))
    inputs = tf.constant(np.random.default_rng(1).normal(size=(2, FRAMES, 2 * DEPTH)), tf.float32)
    return loaded.signatures["predictions"](inputs)["softmax"].numpy()
