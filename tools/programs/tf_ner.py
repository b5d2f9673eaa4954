"""tf_ner's two taggers with a CRF: training, resuming, predicting, exporting and serving.

It needs a checkout of guillaumegenthial/tf_metrics too, as `SOURCES/tf_metrics`.
"""

import json
import shutil
from pathlib import Path

import numpy as np

from .harness import Side, Trial, checkpoint_values, copy_model_folder

REPOSITORY = "guillaumegenthial/tf_ner"
COMMIT = "e9bca45"
SWITCH = "--tf1"

MODELS = ("lstm_crf", "chars_lstm_lstm_crf")
# `main.py` has no way to turn dropout off. This script calls its functions, as `interact.py` does.
WITHOUT_DROPOUT = """
import json
import tensorflow as tf
from main import input_fn, model_fn

params = dict(json.load(open("results/params.json")), dropout=0.0, batch_size=4)
estimator = tf.estimator.Estimator(model_fn, "results/model", params=params)
files = [f"../../data/example/train.{kind}.txt" for kind in ("words", "tags")]
batches = lambda: input_fn(*files, params)

class Losses(tf.train.SessionRunHook):
    seen = []

    def before_run(self, context):
        return tf.train.SessionRunArgs(tf.get_collection(tf.GraphKeys.LOSSES)[-1])

    def after_run(self, context, values):
        self.seen.append(float(values.results))

estimator.train(lambda: batches().repeat(2), hooks=[Losses()])
metrics = {name: float(value) for name, value in estimator.evaluate(batches).items()}
tags = [int(tag) for row in estimator.predict(batches) for tag in row["pred_ids"]]
json.dump({"losses": Losses.seen, "metrics": metrics, "tags": tags}, open("figures.json", "w"))
"""


def write_corpus(folder: Path) -> None:
    """The tags are noise, so that the loss stays far from 0."""
    random = np.random.default_rng(0)
    words, tags = ["John", "lives", "in", "New", "York"], ["O", "S-PER", "B-LOC", "E-LOC"]
    lengths = random.integers(1, 6, 8)
    for kind, symbols in [("words", words), ("tags", tags)]:
        lines = "".join(" ".join(random.choice(symbols, length)) + "\n" for length in lengths)
        for part in ("train", "testa", "testb"):
            (folder / f"{part}.{kind}.txt").write_text(lines)
        (folder / f"vocab.{kind}.txt").write_text("\n".join(symbols) + "\n")
    (folder / "vocab.chars.txt").write_text("\n".join(sorted(set("".join(words)))) + "\n")
    np.savez(folder / "glove.npz", embeddings=random.normal(0, 0.1, (len(words), 300)))


def check(trial: Trial) -> None:
    write_corpus(trial.data)
    (trial.data / "without_dropout.py").write_text(WITHOUT_DROPOUT)
    for side in trial.sides:
        shutil.copytree(trial.data, side.folder / "data/example")
    for model in MODELS:
        check_model(trial, model)


def check_model(trial: Trial, model: str) -> None:
    code = trial.source / "models" / model
    here, reference = folders = [side.folder / "models" / model for side in trial.sides]

    def run(side: Side, script: Path) -> str:
        side.import_paths[:] = [code, trial.source.parent / "tf_metrics"]
        (side.folder / "models" / model).mkdir(parents=True, exist_ok=True)
        return side.run(script, cwd=side.folder / "models" / model)

    # `main.py` uses an early-stopping hook that had left contrib by 1.15, so it runs only here.
    run(trial.here, code / "main.py")
    (reference / "results").mkdir(parents=True)
    shutil.copy(here / "results/params.json", reference / "results")
    run(trial.reference, trial.data / "without_dropout.py")
    shutil.rmtree(here / "results/model")
    copy_model_folder(reference / "results/model", here / "results/model")

    served = []
    for side in trial.sides:
        run(side, trial.data / "without_dropout.py")
        run(side, code / "export.py")
        served.append(run(side, code / "serve.py").rpartition("'pred_ids': ")[2].partition(")")[0])
    figures = [json.loads((folder / "figures.json").read_text()) for folder in folders]
    for name in figures[1]:
        trial.compare(f"{model} {name}", figures[0][name], figures[1][name])
    trial.compare(f"{model} weights", *(checkpoint_values(f / "results/model") for f in folders))
    trial.compare(f"{model} served tags", *served)

    # `main.py` always trains for 25 epochs in batches of 20, which is 10 steps of 8 sentences.
    start = checkpoint_values(here / "results/model")["global_step"]
    run(trial.here, code / "main.py")
    end = checkpoint_values(here / "results/model")["global_step"]
    trial.compare(f"{model} steps after resuming", end, start + 10)
