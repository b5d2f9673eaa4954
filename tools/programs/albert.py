"""ALBERT: making data, pretraining with LAMB, classifying, answering questions and exporting."""

import json
from pathlib import Path

import numpy as np

from .harness import Side, Trial
from .shared import bert_family as family
from .shared.bert_family import compare_metrics, compare_outputs, compare_training, flags, hand_over
from .shared.imports import make_importable

REPOSITORY = "google-research/albert"
COMMIT = "b772393"
SWITCH = "--tf1"
PACKAGES = ("sentencepiece==0.2.0", "tensorflow-hub==0.16.1")
REFERENCE_PACKAGES = ("sentencepiece==0.2.0", "tensorflow-hub==0.7.0")

TRAIN_TOKENIZER = """
import sys, sentencepiece
sentencepiece.SentencePieceTrainer.train(
    input=sys.argv[1], model_prefix=sys.argv[2], model_type="word", vocab_size=13,
    pad_id=0, unk_id=1, bos_id=-1, eos_id=-1, control_symbols="[CLS],[SEP],[MASK]")
"""


def check(trial: Trial) -> None:
    make_importable(trial, trial.source)
    corpus = family.write_corpus(trial.data / "corpus.txt")
    trial.reference.run("-c", TRAIN_TOKENIZER, corpus, trial.data / "pieces")
    (trial.data / "model.json").write_text(json.dumps({**family.MODEL, "embedding_size": 8}))
    check_pretraining(trial, corpus)
    check_classifier(trial)
    check_squad(trial)


def tokenizer(trial: Trial) -> dict[str, Path]:
    pieces = trial.data / "pieces.model"
    return {"spm_model_file": pieces, "vocab_file": pieces.with_suffix(".vocab")}


def run(trial: Trial, side: Side, module: str, output: str, **options: object) -> None:
    side.run(
        *["-m", f"albert.{module}"],
        *flags(albert_config_file=trial.data / "model.json", output_dir=side.folder / output),
        *flags(max_seq_length=family.SEQUENCE_LENGTH, learning_rate=0.001, **options),
    )


def fine_tune(trial: Trial, side: Side, module: str, output: str, **options: object) -> None:
    pretrained = trial.reference.folder / f"pretraining/model.ckpt-{family.LATE_STEP + 6}"
    run(trial, side, module, output, init_checkpoint=pretrained, **tokenizer(trial), **options)


def check_pretraining(trial: Trial, corpus: Path) -> None:
    for side in trial.sides:
        side.run(
            *["-m", "albert.create_pretraining_data"],
            *flags(input_file=corpus, output_file="records", **tokenizer(trial)),
            # The length of a masked span is drawn without a seed, so only one is allowed.
            *flags(max_seq_length=family.SEQUENCE_LENGTH, dupe_factor=2, ngram=1),
        )
    compare_outputs(trial, "pretraining data", "records", family.record_values)
    record = family.write_first_record(trial.here.folder / "records", trial.data / "record")

    def pretrain(side: Side, output: str, steps: int, **options: object) -> None:
        options.update(input_file=record, do_train=True, train_batch_size=2)
        options.update(num_train_steps=steps, num_warmup_steps=2 * steps)
        run(trial, side, "run_pretraining", output, **options)

    evaluation = {"do_eval": True, "eval_batch_size": 2, "max_eval_steps": 1}
    compare_training(trial, "pretraining", pretrain, **evaluation)
    compare_metrics(trial, "pretraining")


def served_probabilities(exports: Path) -> np.ndarray:
    """What the exported classifier predicts for the records in the folder above it."""
    import tensorflow as tf

    [export] = exports.iterdir()
    records = tf.data.TFRecordDataset(str(exports.parent / "predict.tf_record"))
    model = tf.saved_model.load(str(export))
    return model.signatures["serving_default"](tf.stack(list(records)))["probabilities"].numpy()


def check_classifier(trial: Trial) -> None:
    """This script's dropout cannot be turned off, so the sides take turns to train one model."""
    family.write_cola(trial.data / "CoLA")

    def classify(side: Side, output: str, steps: int, **options: object) -> None:
        options.update(task_name="cola", data_dir=trial.data, train_batch_size=2, train_step=steps)
        fine_tune(trial, side, "run_classifier", output, **options)

    classify(trial.here, "started", 2, do_train=True)
    hand_over("started", trial.here, trial.reference, "classifier")
    classify(trial.reference, "classifier", 4, do_train=True)
    hand_over("classifier", trial.reference, trial.here)
    exports = "classifier/exports"
    for side in trial.sides:
        classify(side, "classifier", 4, do_eval=True, do_predict=True, export_dir=exports)
    compare_metrics(trial, "classifier")
    compare_outputs(trial, "class probabilities", "classifier/test_results.tsv", np.loadtxt)
    compare_outputs(trial, "exported classifier", exports, served_probabilities)


def check_squad(trial: Trial) -> None:
    family.write_squad(trial.data)

    def answer(side: Side, output: str, steps: int, **options: object) -> None:
        options.update(train_file=trial.data / "train.json", predict_file=trial.data / "dev.json")
        options.update(train_feature_file="train.records", predict_feature_file="dev.records")
        options.update(predict_feature_left_file="dev.pickle", max_query_length=4)
        options.update(do_train=True, train_batch_size=1, use_einsum=False)
        options.update(num_train_epochs=steps, warmup_proportion=2)
        if side is trial.here and options.get("do_predict"):
            options.update(export_dir="exports")  # 1.15's converter is not on the PATH.
        fine_tune(trial, side, "run_squad_v1", output, **options)

    compare_training(trial, "squad", answer, do_predict=True)
    compare_outputs(trial, "answers", "squad/nbest_predictions.json", family.answer_probabilities)
