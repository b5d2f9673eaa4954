"""THUMT: training with validation, resuming, translating, scoring and checkpoint averaging."""

import re
from pathlib import Path

import numpy as np

from .harness import Side, Trial, checkpoint_values, copy_model_folder

REPOSITORY = "THUNLP-MT/THUMT"
COMMIT = "3829c60"  # On the branch `tensorflow`.
SWITCH = "--tf1"

MODELS = {
    "transformer": "hidden_size=16,filter_size=16,num_heads=2,num_encoder_layers=1,"
    "num_decoder_layers=1,residual_dropout=0.0,warmup_steps=10,learning_rate=0.05",
    "rnnsearch": "hidden_size=8,embedding_size=8,dropout=0.0,optimizer=LazyAdam,"
    "learning_rate=0.01,learning_rate_decay=none",
}
# With no shuffling and one bucket, both sides see the same batches.
TRAINING = (
    "batch_size=4,constant_batch_size=true,buffer_size=1,num_threads=1,update_cycle=2,"
    "save_checkpoint_steps=2,eval_steps=2,decode_length=3,scale_l2=0.001,adam_epsilon=1e-4"
)


def write_corpus(folder: Path) -> None:
    words = list("abcdefgh")
    sentences = np.random.default_rng(0).choice(words, (8, 5))
    (folder / "source").write_text("".join(" ".join(row) + "\n" for row in sentences))
    (folder / "target").write_text("".join(" ".join(row[::-1]) + "\n" for row in sentences))
    (folder / "vocabulary").write_text("\n".join(["<pad>", "<eos>", "<unk>", *words]) + "\n")


def check(trial: Trial) -> None:
    write_corpus(trial.data)
    for model in MODELS:
        check_model(trial, model)


def check_model(trial: Trial, model: str) -> None:
    code = trial.source / "thumt"
    source, target = trial.data / "source", trial.data / "target"
    vocabulary = ["--vocabulary", *[trial.data / "vocabulary"] * 2]

    def train(side: Side, output: str, steps: int) -> list[float]:
        printed = side.run(
            *[code / "bin/trainer.py", "--model", model, "--output", output, *vocabulary],
            *["--input", source, target, "--validation", source, "--references", target],
            f"--parameters={MODELS[model]},{TRAINING},train_steps={steps}",
        )
        return [
            float(loss) for loss in re.findall(r"^INFO:tensorflow:.*loss = ([\d.]+)", printed, re.M)
        ]

    run, average = f"{model}_run", f"{model}_average"
    train(trial.here, f"{model}_new", 2)
    train(trial.reference, run, 2)
    copy_model_folder(trial.reference.folder / run, trial.here.folder / run)
    trial.compare(f"{model} losses", *(train(side, run, 6) for side in trial.sides))

    for side in trial.sides:
        side.run(
            *[code / "scripts/checkpoint_averaging.py", "--path", run],
            *["--checkpoints", 2, "--output", average],
        )
        side.run(
            *[code / "bin/translator.py", "--models", model, "--checkpoints", average, *vocabulary],
            *["--input", source, "--output", f"{model}.text", "--parameters=decode_length=3"],
        )
        side.run(
            *[code / "bin/scorer.py", "--model", model, "--checkpoint", run, *vocabulary],
            *["--input", source, target, "--output", f"{model}.scores", "--parameters="],
        )
    folders = [side.folder for side in trial.sides]
    trial.compare("averaged weights", *(checkpoint_values(f / average) for f in folders))
    trial.compare("translations", *((f / f"{model}.text").read_text() for f in folders))
    trial.compare("scores", *(np.loadtxt(f / f"{model}.scores") for f in folders))
    trial.compare("validation record", *((f / run / "eval/record").read_text() for f in folders))
