"""Tensor2Tensor from PyPI: a tiny transformer is trained, resumed, evaluated, run and exported."""

from pathlib import Path

import numpy as np

from .harness import Side, Trial, checkpoint_values, copy_model_folder, logged_scalars

REPOSITORY = None
COMMIT = "1.15.7"
SWITCH = "--tf1"

# `t2t-trainer` imports every model and data set that the package has, and so all of these.
_SHARED = f"""tensor2tensor=={COMMIT} tensorflow-gan==2.0.0 kfac==0.2.0 dopamine-rl==2.0.5
    gym==0.17.3 pypng==0.0.20 sympy==1.5.1 mpmath==1.1.0 future==0.18.3 decorator==4.4.2
    promise==2.3 bz2file==0.98 oauth2client==4.1.3 rsa==4.7.2 pyasn1==0.4.8 pyasn1-modules==0.2.8
    cachetools==4.2.4 mesh-tensorflow==0.1.21 gin-config==0.5.0"""
_CURRENT = """tensorflow-probability==0.25.0 tensorflow-datasets==4.9.10 tensorflow-hub==0.16.1
    tensorflow-metadata dm-tree attrs etils importlib-resources toml simple-parsing docstring-parser
    immutabledict psutil google-api-python-client google-api-core google-auth google-auth-httplib2
    googleapis-common-protos httplib2 uritemplate pyparsing cryptography cffi"""
_OF_2020 = """tensorflow-probability==0.7.0 tensorflow-datasets==1.3.2 tensorflow-hub==0.8.0
    tensorflow-metadata==0.21.2 attrs==19.3.0 dill==0.3.1.1 cloudpickle==1.3.0 scipy==1.5.4
    Pillow==9.5.0 tqdm==4.64.1 requests==2.27.1 urllib3==1.26.20 idna==3.4 certifi
    charset-normalizer==2.0.12 google-api-python-client==1.8.0 google-api-core==1.16.0
    google-auth==1.35.0 google-auth-httplib2==0.0.3 httplib2==0.17.0 uritemplate==3.0.1"""
PACKAGES = f"{_SHARED} {_CURRENT}".split()
REFERENCE_PACKAGES = f"{_SHARED} {_OF_2020}".split()

# A user's own problem, as `--t2t_usr_dir` takes it. It is not shuffled, so both sides see the same
# batches.
PROBLEM = """
import numpy as np
from tensor2tensor.data_generators import text_problems
from tensor2tensor.utils import registry

@registry.register_problem
class Backwards(text_problems.Text2TextProblem):
    vocab_type = text_problems.VocabType.CHARACTER
    is_generate_per_split = True
    skip_random_fraction_when_training = False
    dataset_splits = [{"split": "train", "shards": 1}, {"split": "eval", "shards": 1}]

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        for row in np.random.RandomState(0).choice(list("abcd"), (16, 4)):
            yield {"inputs": "".join(row), "targets": "".join(row[::-1])}

    def dataset(self, *args, **kwargs):
        return super().dataset(*args, **{**kwargs, "shuffle_files": False})
"""
HPARAMS = (
    "hidden_size=16,filter_size=16,num_heads=2,num_hidden_layers=1,batch_size=4,"
    "use_fixed_batch_size=True,batch_shuffle_size=0,layer_prepostprocess_dropout=0,"
    "attention_dropout=0,relu_dropout=0,dropout=0,symbol_dropout=0,learning_rate_warmup_steps=100,"
    "optimizer_adam_epsilon=1e-4"
)


def check(trial: Trial) -> None:
    (trial.data / "problem").mkdir()
    (trial.data / "problem" / "__init__.py").write_text(PROBLEM)
    (trial.data / "inputs").write_text("abcd\nddca\nba\n")
    problem = ["--problem=backwards", f"--t2t_usr_dir={trial.data / 'problem'}"]
    problem += [f"--data_dir={trial.data}", f"--tmp_dir={trial.data}"]
    model = [*problem, "--model=transformer", "--hparams_set=transformer_tiny"]
    model += [f"--hparams={HPARAMS}"]

    def run(side: Side, command: str, *flags: str) -> None:
        side.run(side.packages / "bin" / f"t2t-{command}", *flags)

    def train(side: Side, output: str, steps: int, *flags: str) -> None:
        every_step = ["--local_eval_frequency=2", "--log_step_count_steps=1", "--eval_steps=2"]
        flags += (f"--output_dir={output}", f"--train_steps={steps}", "--eval_throttle_seconds=0")
        run(side, "trainer", *model, *every_step, *flags)

    train(trial.here, "new", 2, "--generate_data", "--schedule=train_and_evaluate")
    train(trial.reference, "model", 2, "--schedule=train")
    copy_model_folder(trial.reference.folder / "model", trial.here.folder / "model")
    folders = [side.folder / "model" for side in trial.sides]
    for side in trial.sides:
        train(side, "model", 6)
    for tag in "loss", "metrics-backwards/targets/neg_log_perplexity":
        trial.compare(f"evaluated {tag}", *(logged_scalars(f / "eval", tag) for f in folders))
    trial.compare("weights and moments", *map(checkpoint_values, folders))

    for side in trial.sides:
        run(
            *[side, "decoder", *model, "--output_dir=model", "--decode_to_file=decoded"],
            f"--decode_from_file={trial.data / 'inputs'}",
            "--decode_hparams=beam_size=2,extra_length=2,return_beams=True",
        )
    trial.compare("decoded beams", *((f.parent / "decoded").read_text() for f in folders))

    for side in trial.sides:
        run(side, "exporter", *model, "--output_dir=model", "--decode_hparams=extra_length=2")
    trial.compare("exported model's outputs", *map(served, folders))


def served(model_dir: Path) -> dict[str, np.ndarray]:
    """What the export answers to one request. Both sides' exports are loaded by this TensorFlow."""
    import tensorflow as tf

    import estimator

    example = tf.train.Example()
    example.features.feature["inputs"].int64_list.value.extend([99, 100, 101, 1])
    (export,) = model_dir.glob("export/**/saved_model.pb*")
    with estimator.load_predictor(export.parent) as predict:
        return predict([example.SerializeToString()])
