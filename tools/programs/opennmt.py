"""OpenNMT-tf 1.x: training, resuming, evaluating, inferring, scoring, exporting and averaging."""

import json
import re
from pathlib import Path

import numpy as np

from .harness import Side, Trial, checkpoint_values, copy_model_folder, logged_scalars

REPOSITORY = None
COMMIT = "1.25.3"
SWITCH = "--tf1"
PACKAGES = REFERENCE_PACKAGES = ("OpenNMT-tf==1.25.3", "pyyaml")

MODEL_FILE = """
import opennmt as onmt
import tensorflow as tf

def model():
    source = onmt.inputters.WordEmbedder("source_words_vocabulary", 8)
    target = onmt.inputters.WordEmbedder("target_words_vocabulary", 8)
    both_ways = onmt.encoders.BidirectionalRNNEncoder(
        1, 8, onmt.layers.ConcatReducer(), tf.contrib.rnn.LSTMCell, dropout=0.0
    )
    return {}
"""
MODELS = {
    "attention": """onmt.models.SequenceToSequence(source, target, both_ways,
        onmt.decoders.AttentionalRNNDecoder(1, 8, onmt.layers.CopyBridge(), dropout=0.0))""",
    "transformer": "onmt.models.Transformer(source, target, 1, 8, 2, 8, 0.0, 0.0, 0.0)",
}


def write_corpus(folder: Path) -> None:
    random, words = np.random.default_rng(0), list("abcdefgh")
    sentences = [random.choice(words, length) for length in random.integers(2, 6, 8)]
    (folder / "source").write_text("".join(" ".join(row) + "\n" for row in sentences))
    (folder / "target").write_text("".join(" ".join(row[::-1]) + "\n" for row in sentences))
    (folder / "vocabulary").write_text("\n".join(["<blank>", "<s>", "</s>", *words]) + "\n")


def configuration(data: Path, folder: Path, steps: int) -> dict[str, object]:
    files = {f"{part}_features_file": str(data / "source") for part in ("train", "eval")}
    files |= {f"{part}_labels_file": str(data / "target") for part in ("train", "eval")}
    files |= {f"{x}_words_vocabulary": str(data / "vocabulary") for x in ("source", "target")}
    optimizer = {"optimizer": "AdamOptimizer", "optimizer_params": {"epsilon": 1e-4}}
    search = {"beam_width": 3, "length_penalty": 0.2, "maximum_iterations": 6}
    saving = {"save_checkpoints_steps": 2, "save_summary_steps": 1, "average_last_checkpoints": 2}
    return {
        "model_dir": str(folder),
        "data": files,
        "params": {**optimizer, **search, "learning_rate": 0.02, "clip_gradients": 5.0},
        # With no shuffling and one bucket, both sides see the same batches.
        "train": {
            **saving,
            "train_steps": steps,
            "batch_size": 4,
            "sample_buffer_size": 0,
            "bucket_width": 10,
        },
        "eval": {"eval_delay": 0, "exporters": "last"},
        "infer": {"with_scores": True, "n_best": 2},
    }


def check(trial: Trial) -> None:
    write_corpus(trial.data)
    for model, expression in MODELS.items():
        (trial.data / f"{model}.py").write_text(MODEL_FILE.format(expression))
        check_model(trial, model)


def check_model(trial: Trial, model: str) -> None:
    def run(side: Side, *command: object, folder: str = model, steps: int = 6) -> str:
        path = side.folder / "configuration.yml"  # JSON is YAML too.
        path.write_text(json.dumps(configuration(trial.data, side.folder / folder, steps)))
        options = "--config", path, "--model", trial.data / f"{model}.py"
        return side.run(side.packages / "bin/onmt-main", *command, *options)

    run(trial.reference, "train", folder=f"{model}_start", steps=2)
    run(trial.here, "train", folder=f"{model}_new", steps=2)
    source = "--features_file", trial.data / "source"
    for side in trial.sides:
        copy_model_folder(trial.reference.folder / f"{model}_start", side.folder / model)
        run(side, "train_and_eval")
        run(side, "infer", *source, "--predictions_file", f"{model}.text")

    folders = [side.folder / model for side in trial.sides]
    trial.compare(f"{model} losses", *(logged_scalars(f, "loss") for f in folders))
    trial.compare(f"{model} validation", *(logged_scalars(f / "eval", "loss") for f in folders))
    trial.compare(f"{model} averaged weights", *(checkpoint_values(f / "avg") for f in folders))
    trial.compare(f"{model} exports", *(exported_weights(f / "export/latest") for f in folders))
    texts = [folder.with_suffix(".text").read_text() for folder in folders]
    trial.compare(f"{model} predictions", *(SCORE.sub("", text) for text in texts))
    trial.compare(f"{model} scores of the beams", *map(scores_in, texts))
    target = "--predictions_file", trial.data / "target"
    scored = [run(side, "score", *source, *target) for side in trial.sides]
    trial.compare(f"{model} scores of the targets", *map(scores_in, scored))


SCORE = re.compile(r"^(-?[\d.]+) \|\|\|", re.MULTILINE)


def scores_in(text: str) -> list[float]:
    return [float(score) for score in SCORE.findall(text)]


def exported_weights(folder: Path) -> dict[str, np.ndarray]:
    return checkpoint_values(max(folder.iterdir()) / "variables/variables")
