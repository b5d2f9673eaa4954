"""Meta-Dataset: training, resuming and evaluating a prototypical network and the baseline.

The program imports `simclr`, so check google-research/simclr out beside it, at 383d414.
"""

import json
import re
from pathlib import Path

import numpy as np

from .harness import Side, Trial, copy_model_folder
from .shared.imports import make_importable

REPOSITORY = "google-research/meta-dataset"
COMMIT = "1676095"
SWITCH = "--legacy"

_ON_BOTH_SIDES = (
    *["gin-config==0.5.0", "task-adaptation==0.1", "tensorflow-addons==0.23.0"],
    *["typeguard==2.13.3", "tensorflow-datasets==4.9.10", "attrs", "decorator", "dm-tree"],
    *["docstring-parser", "etils", "immutabledict", "importlib-resources", "promise", "psutil"],
    *["pillow", "scipy==1.17.1", "simple-parsing", "toml", "tqdm", "zipp"],
)
PACKAGES = (
    *_ON_BOTH_SIDES,
    *["tensorflow-probability==0.25.0", "tensorflow-hub==0.16.1", "tensorflow-metadata==1.21.0"],
)
REFERENCE_PACKAGES = (
    *_ON_BOTH_SIDES,
    *["tensorflow-probability==0.23.0", "tensorflow-hub==0.15.0", "tensorflow-metadata==1.16.1"],
)

LEARNERS = ("prototypical", "baseline")
DATASET = "shapes"
SPLITS = ("TRAIN", "VALID", "TEST")
WAYS, SUPPORT, QUERY, IMAGE_SIZE = 3, 2, 2, 16
# The program's sampling cannot be seeded. So each episode, and each of the baseline's batches,
# holds all the images of its split, and only their order is left to chance.
BINDINGS = {
    "benchmark.train_datasets": DATASET,
    "benchmark.eval_datasets": DATASET,
    "EpisodeDescriptionConfig.num_ways": WAYS,
    "EpisodeDescriptionConfig.min_ways": WAYS,
    "EpisodeDescriptionConfig.num_support": SUPPORT,
    "EpisodeDescriptionConfig.num_query": QUERY,
    "DataConfig.image_height": IMAGE_SIZE,
    "DataConfig.shuffle_buffer_size": 0,
    "DataConfig.num_prefetch": 1,
    "Trainer.batch_size": WAYS * (SUPPORT + QUERY),
    "Trainer.experiment_name": "trial",
    "Trainer.learning_rate": 1e-5,
    "Trainer.num_eval_episodes": 1,
    "Trainer.checkpoint_every": 2,
    "Trainer.validate_every": 2,
    "Trainer.log_every": 1,
}


def write_dataset(folder: Path) -> None:
    """Writes one file of noisy images for each class, and the description of the data set."""
    import tensorflow as tf

    folder.mkdir()
    random = np.random.default_rng(0)
    classes = range(WAYS * len(SPLITS))
    for label in classes:
        with tf.io.TFRecordWriter(str(folder / f"{label}.tfrecords")) as writer:
            for _ in range(SUPPORT + QUERY):
                pixels = random.integers(0, 256, (IMAGE_SIZE, IMAGE_SIZE, 3), np.uint8)
                example = tf.train.Example()
                features = example.features.feature
                features["image"].bytes_list.value.append(tf.io.encode_png(pixels).numpy())
                features["label"].int64_list.value.append(label)
                writer.write(example.SerializeToString())
    description = {
        "__class__": "DatasetSpecification",
        "name": DATASET,
        "classes_per_split": dict.fromkeys(SPLITS, WAYS),
        "images_per_class": dict.fromkeys(classes, SUPPORT + QUERY),
        "class_names": {label: str(label) for label in classes},
        "path": str(folder),
        "file_pattern": "{}.tfrecords",
    }
    (folder / "dataset_spec.json").write_text(json.dumps(description))


def query_logits(summaries: Path) -> np.ndarray:
    """The test episode's logits, with rows and columns in the order of the data set's classes."""
    import tensorflow as tf

    tensors = {
        value.tag: tf.make_ndarray(value.tensor)
        for file in summaries.glob("events.out.tfevents.*")
        for event in tf.compat.v1.train.summary_iterator(str(file))
        for value in event.summary.value
        if value.HasField("tensor")
    }
    classes = tensors["test_class_ids"]
    rows = np.argsort(classes[tensors["test_query_targets"]], kind="stable")
    return tensors["test_query_logits"][np.ix_(rows, np.argsort(classes))]


def check(trial: Trial) -> None:
    make_importable(trial, trial.source.parent / "simclr")
    write_dataset(trial.data / DATASET)
    for learner in LEARNERS:
        check_learner(trial, learner)


def check_learner(trial: Trial, learner: str) -> None:
    def run(side: Side, output: str, setting: str, *flags: str) -> str:
        bindings = [*(f"{name}={value!r}" for name, value in BINDINGS.items()), setting]
        return side.run(
            *["-m", "meta_dataset.train", f"--train_checkpoint_dir={side.folder / output}"],
            *[f"--summary_dir={side.folder / output}", f"--records_root_dir={trial.data}"],
            f"--gin_config=meta_dataset/learn/gin/default/{learner}_imagenet.gin",
            *[f"--gin_bindings={binding}" for binding in bindings],
            *flags,
            cwd=trial.source,
        )

    def train(side: Side, output: str, steps: int) -> list[tuple[str, ...]]:
        printed = run(side, output, f"Trainer.num_updates={steps}")
        return re.findall(r"Update (\d+)\. Train loss: (\S+), .* (\S+), .*accuracy (\S+) ", printed)

    def evaluate(side: Side) -> np.ndarray:
        checkpoint = trial.reference.folder / learner / "model_6.ckpt"
        setting = f"Trainer.checkpoint_to_restore='{checkpoint}'"
        run(side, f"{learner}_test", setting, "--is_training=False")
        return query_logits(side.folder / f"{learner}_test")

    train(trial.here, f"{learner}_new", 2)
    train(trial.reference, learner, 2)
    copy_model_folder(trial.reference.folder / learner, trial.here.folder / learner)
    trial.compare(
        f"{learner} losses and accuracies", *(train(side, learner, 6) for side in trial.sides)
    )
    trial.compare(f"{learner} test logits", *map(evaluate, trial.sides))
