"""BERT: making pretraining data, pretraining, classifying sentences and answering questions."""

import json

import numpy as np

from .harness import Side, Trial
from .shared import bert_family as family
from .shared.bert_family import compare_metrics, compare_outputs, compare_training, flags, hand_over

REPOSITORY = "google-research/bert"
COMMIT = "eedf571"
SWITCH = "--tf1"


def check(trial: Trial) -> None:
    family.write_lines(trial.data / "vocab.txt", family.VOCABULARY)
    (trial.data / "model.json").write_text(json.dumps(family.MODEL))
    check_pretraining(trial)
    check_classifier(trial)
    check_squad(trial)


def run(trial: Trial, side: Side, script: str, output: str, **options: object) -> None:
    side.run(
        trial.source / script,
        *flags(bert_config_file=trial.data / "model.json", output_dir=side.folder / output),
        *flags(max_seq_length=family.SEQUENCE_LENGTH, learning_rate=0.001, **options),
    )


def fine_tune(trial: Trial, side: Side, script: str, output: str, **options: object) -> None:
    pretrained = trial.reference.folder / f"pretraining/model.ckpt-{family.LATE_STEP + 6}"
    vocabulary = trial.data / "vocab.txt"
    run(trial, side, script, output, init_checkpoint=pretrained, vocab_file=vocabulary, **options)


def check_pretraining(trial: Trial) -> None:
    corpus = family.write_corpus(trial.data / "corpus.txt")
    for side in trial.sides:
        side.run(
            trial.source / "create_pretraining_data.py",
            *flags(input_file=corpus, output_file="records", vocab_file=trial.data / "vocab.txt"),
            *flags(max_seq_length=family.SEQUENCE_LENGTH, dupe_factor=2),
        )
    compare_outputs(trial, "pretraining data", "records", family.record_values)
    record = family.write_first_record(trial.here.folder / "records", trial.data / "record")

    def pretrain(side: Side, output: str, steps: int, **options: object) -> None:
        options.update(input_file=record, do_train=True, train_batch_size=2)
        options.update(num_train_steps=steps, num_warmup_steps=2 * steps)
        run(trial, side, "run_pretraining.py", output, **options)

    evaluation = {"do_eval": True, "eval_batch_size": 2, "max_eval_steps": 1}
    compare_training(trial, "pretraining", pretrain, **evaluation)
    compare_metrics(trial, "pretraining")


def check_classifier(trial: Trial) -> None:
    """This script's dropout cannot be turned off, so the sides take turns to train one model."""
    family.write_cola(trial.data)

    def classify(side: Side, output: str, **options: object) -> None:
        task = {"task_name": "cola", "data_dir": trial.data, "train_batch_size": 2}
        fine_tune(trial, side, "run_classifier.py", output, **task, **options)

    results = {"do_eval": True, "do_predict": True}
    classify(trial.here, "started", do_train=True, num_train_epochs=1)
    hand_over("started", trial.here, trial.reference, "classifier")
    classify(trial.reference, "classifier", do_train=True, num_train_epochs=2, **results)
    hand_over("classifier", trial.reference, trial.here)
    classify(trial.here, "classifier", **results)
    compare_metrics(trial, "classifier")
    compare_outputs(trial, "class probabilities", "classifier/test_results.tsv", np.loadtxt)


def check_squad(trial: Trial) -> None:
    family.write_squad(trial.data)

    def answer(side: Side, output: str, steps: int, **options: object) -> None:
        options.update(train_file=trial.data / "train.json", predict_file=trial.data / "dev.json")
        options.update(do_train=True, train_batch_size=1, max_query_length=4)
        options.update(num_train_epochs=steps, warmup_proportion=2)
        fine_tune(trial, side, "run_squad.py", output, **options)

    compare_training(trial, "squad", answer, do_predict=True)
    compare_outputs(trial, "answers", "squad/nbest_predictions.json", family.answer_probabilities)
