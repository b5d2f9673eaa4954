"""Input and comparisons for BERT and the programs derived from it, which share their formats."""

import json
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..harness import Side, Trial, checkpoint_values, copy_model_folder

WORDS = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen"]
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
SEQUENCE_LENGTH = 24
LATE_STEP = 1_000_000
MODEL = {
    "vocab_size": 32,
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "max_position_embeddings": SEQUENCE_LENGTH,
    "type_vocab_size": 2,
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
    "initializer_range": 0.3,  # Large enough that the predictions depend on the input.
}


def flags(**values: object) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items()]


def sentences(count: int) -> list[str]:
    random = np.random.default_rng(0)
    return [" ".join(random.choice(WORDS, 5, replace=False)) for _ in range(count)]


def write_lines(file: Path, lines: list[str]) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{line}\n" for line in lines))
    return file


def write_corpus(file: Path) -> Path:
    """Writes two documents, with a sentence on each line."""
    lines = sentences(12)
    return write_lines(file, [*lines[:6], "", *lines[6:]])


def write_cola(folder: Path) -> None:
    """Writes a sentence classification task in the format of CoLA."""
    numbered = list(enumerate(sentences(4)))
    labelled = [f"source\t{number % 2}\t\t{text}" for number, text in numbered]
    write_lines(folder / "train.tsv", labelled)
    write_lines(folder / "dev.tsv", labelled)
    write_lines(folder / "test.tsv", ["index\tsentence", *(f"{n}\t{text}" for n, text in numbered)])


def write_squad(folder: Path) -> None:
    """Writes questions in the format of SQuAD 1.1.

    There is one training question, because the programs shuffle without a seed.
    """
    for name, count in ("train", 1), ("dev", 3):
        paragraphs = []
        for number, text in enumerate(sentences(count)):
            words = text.split()
            answer = {"text": words[2], "answer_start": text.index(words[2])}
            question = {"id": str(number), "question": words[1], "answers": [answer]}
            paragraphs.append({"context": text, "qas": [question]})
        content = {"version": "1.1", "data": [{"paragraphs": paragraphs}]}
        write_lines(folder / f"{name}.json", [json.dumps(content)])


def record_values(file: Path) -> list[float]:
    """Every number in a file of `tf.train.Example`s, by record and then by feature name."""
    import tensorflow as tf

    return [
        number
        for record in tf.data.TFRecordDataset(str(file)).as_numpy_iterator()
        for _, feature in sorted(tf.train.Example.FromString(record).features.feature.items())
        for number in (*feature.int64_list.value, *feature.float_list.value)
    ]


def write_first_record(source: Path, target: Path) -> Path:
    """Makes a training file on which shuffling without a seed has no effect."""
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(target)) as writer:
        writer.write(next(tf.data.TFRecordDataset(str(source)).as_numpy_iterator()))
    return target


def metrics(text: str, prefix: str = "") -> dict[str, float]:
    """The last value of each line of the form `name = number` that starts with `prefix`."""
    lines = re.findall(rf"^{prefix}(\w+) = (-?[\d.]+(?:e-?\d+)?)$", text, re.M)
    return {name: float(value) for name, value in lines}


def answer_probabilities(file: Path) -> dict[str, float]:
    """The probability of each candidate answer to each question."""
    return {
        f"{question} {answer['text']}": answer["probability"]
        for question, answers in json.loads(file.read_text()).items()
        for answer in answers
    }


def hand_over(name: str, source: Side, target: Side, new_name: str | None = None) -> None:
    """Gives `target` a copy of the model in the folder `name` of `source`."""
    copy_model_folder(source.folder / name, target.folder / (new_name or name))


def compare_outputs(trial: Trial, label: str, path: str, read: Callable[[Path], object]) -> None:
    """Compares what `read` finds at `path` in the folder of each side."""
    trial.compare(label, *(read(side.folder / path) for side in trial.sides))


def compare_weights(trial: Trial, name: str) -> None:
    compare_outputs(trial, f"{name} weights", name, checkpoint_values)


def compare_metrics(trial: Trial, name: str) -> None:
    path = f"{name}/eval_results.txt"
    compare_outputs(trial, f"{name} metrics", path, lambda file: metrics(file.read_text()))


def copy_at_late_step(source: Path, target: Path) -> None:
    """Copies the latest checkpoint in `source`, with its global step set to `LATE_STEP`."""
    import tensorflow as tf

    values = {**checkpoint_values(source), "global_step": np.int64(LATE_STEP)}
    target.mkdir()
    prefix = str(target / f"model.ckpt-{LATE_STEP}")
    tf.raw_ops.SaveV2(
        prefix=prefix,
        tensor_names=list(values),
        shape_and_slices=[""] * len(values),
        tensors=[tf.constant(value) for value in values.values()],
    )
    tf.compat.v1.train.update_checkpoint_state(str(target), prefix)


def compare_training(
    trial: Trial, name: str, train: Callable[..., None], **last_options: object
) -> None:
    """Compares the weights after both sides resume from a checkpoint that the reference wrote.

    These programs read the global step for their learning rate and increment it in no fixed
    order, so even 1.15 uses this step's rate in some runs and the next step's in others. Late in
    a long warm-up, the two rates differ by a millionth.

    Args:
        trial: The trial.
        name: The name of the model's folder on each side.
        train: Takes a side, a folder's name and the step to stop at. It must still be warming up
            at that step.
        **last_options: More arguments for `train`, in the run that is compared.
    """
    train(trial.here, f"new_{name}", 2)
    copy_at_late_step(trial.here.folder / f"new_{name}", trial.reference.folder / name)
    train(trial.reference, name, LATE_STEP + 2)
    hand_over(name, trial.reference, trial.here)
    for side in trial.sides:
        train(side, name, LATE_STEP + 6, **last_options)
    compare_weights(trial, name)
