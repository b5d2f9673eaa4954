"""ELECTRA: making pretraining data, pretraining, classifying sentences and answering questions."""

import json
import pickle
import re
from pathlib import Path

from .harness import Side, Trial
from .shared import bert_family as family
from .shared.bert_family import compare_outputs, compare_weights, hand_over

REPOSITORY = "google-research/electra"
COMMIT = "8a46635"
SWITCH = "--tf1"
PACKAGES = ("scipy", "scikit-learn", "joblib", "narwhals", "threadpoolctl")
# Later releases of protobuf 3 refuse the NumPy scalars with which the program fills its records.
REFERENCE_PACKAGES = (
    *["scipy==1.7.3", "scikit-learn==1.0.2", "joblib", "threadpoolctl"],
    "protobuf==3.11.3",
)

MODEL = {
    "model_hparam_overrides": family.MODEL,
    "vocab_size": family.MODEL["vocab_size"],
    "embedding_size": 8,
    "max_seq_length": family.SEQUENCE_LENGTH,
    "learning_rate": 0.001,
    "train_batch_size": 2,
    "eval_batch_size": 2,
}
PRETRAINED = "models/pretrained"


def check(trial: Trial) -> None:
    for side in trial.sides:
        family.write_lines(side.folder / "vocab.txt", family.VOCABULARY)
        family.write_cola(side.folder / "finetuning_data/cola")
        family.write_squad(side.folder / "finetuning_data/squadv1")
    check_new_model(trial)
    check_pretraining(trial)
    check_fine_tuning(trial)


def run(trial: Trial, side: Side, script: str, name: str = "pretrained", **hparams: object) -> str:
    return side.run(
        *[trial.source / script, "--data-dir", side.folder, "--model-name", name],
        *["--hparams", json.dumps({**MODEL, **hparams}, default=str)],
    )


def losses(printed: str) -> list[float]:
    return [float(loss) for loss in re.findall(r" - loss: (\S+)", printed)]


def check_new_model(trial: Trial) -> None:
    corpus = family.write_corpus(trial.data / "corpus/text").parent
    trial.here.run(
        *[trial.source / "build_pretraining_dataset.py", "--corpus-dir", corpus],
        *["--vocab-file", "vocab.txt", "--output-dir", "pretrain_tfrecords"],
        *["--max-seq-length", family.SEQUENCE_LENGTH, "--num-processes", 2],
    )
    run(trial, trial.here, "run_pretraining.py", "new", num_train_steps=2)


def write_record_without_chance(file: Path) -> None:
    """Writes an example on which the masking and sampling, which have no seed, always agree.

    Special tokens are never chosen for masking, and the first token is never replaced. So the
    first token is the only word, and the generator has to predict it.
    """
    import tensorflow as tf

    tokens = ["cat", "[MASK]", "[CLS]", "[SEP]", "[MASK]", "[SEP]"]
    padding = [0] * (family.SEQUENCE_LENGTH - len(tokens))
    example = tf.train.Example()
    for name, values in {
        "input_ids": [family.VOCABULARY.index(token) for token in tokens],
        "input_mask": [1] * len(tokens),
        "segment_ids": [0, 0, 0, 0, 1, 1],
    }.items():
        example.features.feature[name].int64_list.value.extend(values + padding)
    with tf.io.TFRecordWriter(str(file)) as writer:
        writer.write(example.SerializeToString())


def check_pretraining(trial: Trial) -> None:
    record = trial.data / "record"
    write_record_without_chance(record)

    def pretrain(side: Side, **hparams: object) -> str:
        # A constant rate, because the schedule's read of the global step races its increment.
        hparams.update(num_warmup_steps=1, lr_decay_power=0.0)
        hparams.update(pretrain_tfrecords=record, num_eval_steps=1)
        return run(trial, side, "run_pretraining.py", **hparams)

    pretrain(trial.reference, num_train_steps=2)
    hand_over(PRETRAINED, trial.reference, trial.here)
    printed = [pretrain(side, num_train_steps=6) for side in trial.sides]
    trial.compare("pretraining losses", *map(losses, printed))
    compare_weights(trial, PRETRAINED)
    printed = [pretrain(side, do_train=False, do_eval=True) for side in trial.sides]
    results = [family.metrics(text, prefix="  ") for text in printed]
    for result in results:
        # This one describes the generator's random sample, which never enters the input.
        del result["sampled_masked_lm_accuracy"]
    trial.compare("pretraining metrics", *results)


def unpickled(file: Path) -> object:
    return pickle.loads(file.read_bytes())


def task_metrics(file: Path) -> dict[str, float]:
    [tasks] = pickle.loads(file.read_bytes())
    return {f"{task} {name}": value for task in tasks for name, value in tasks[task].items()}


def check_fine_tuning(trial: Trial) -> None:
    """Its dropout and its schedule cannot be turned off, so training is run but not compared."""

    def fine_tune(side: Side, output: str, **hparams: object) -> None:
        hparams.update(task_names=["cola", "squadv1"], max_query_length=4, beam_size=3)
        hparams.update(model_dir=output, num_train_epochs=2, write_test_outputs=True)
        hparams.update(predict_batch_size=2)  # A batch that is not full is dropped.
        run(trial, side, "run_finetuning.py", **hparams)

    fine_tune(trial.here, "new", do_eval=False)
    fine_tune(trial.reference, "tuned")
    hand_over("tuned_1", trial.reference, trial.here)
    fine_tune(trial.here, "tuned", do_train=False)
    for label, path, read in [
        ("task metrics", "results/cola,squadv1_results.pkl", task_metrics),
        ("class logits", "test_predictions/cola_test_1_predictions.pkl", unpickled),
        ("answers", "results/cola,squadv1_qa/squadv1_preds.json", Path.read_text),
    ]:
        compare_outputs(trial, label, f"{PRETRAINED}/{path}", read)
