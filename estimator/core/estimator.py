"""`Estimator`: one model that trains, evaluates, predicts and exports."""

from collections.abc import Callable
from typing import Any, NoReturn

import tensorflow as tf

from ..checkpoints import choice, health
from ..paths import PathLike
from ..spec import ModeKeys
from .evaluation import Evaluation
from .exporting import Assets, Exporting, ReceiverFn
from .prediction import Prediction
from .training import Training


class EstimatorV1(Training, Evaluation, Prediction, Exporting):
    """`tf.compat.v1.estimator.Estimator`: the base of `Estimator`, with one more way to export."""

    def latest_checkpoint(self) -> str | None:
        """The newest checkpoint that shows no damage, or None when nothing has been saved."""
        return choice.latest(self._model_dir)

    def get_variable_names(self) -> list[str]:
        """The names in the newest checkpoint, sorted."""
        return self._read(lambda reader: sorted(reader.get_variable_to_shape_map()))

    def get_variable_value(self, name: str) -> Any:
        """The value of one variable in the newest checkpoint."""
        key = name.removesuffix(":0")
        value = self._read(
            lambda reader: reader.get_tensor(key) if reader.has_tensor(key) else None
        )
        if value is None:
            message = (
                f"The checkpoint in {self._model_dir} has no variable {name!r}. "
                "`get_variable_names()` lists those that it has."
            )
            raise tf.errors.NotFoundError(None, None, message)
        return value

    def export_savedmodel(
        self,
        export_dir_base: PathLike,
        serving_input_receiver_fn: ReceiverFn,
        assets_extra: Assets = None,
        as_text: bool = False,
        checkpoint_path: PathLike | None = None,
        strip_default_attrs: bool = False,
    ) -> bytes:
        """`export_saved_model`, keeping the attributes that have their default values."""
        return self._export_all_saved_models(
            export_dir_base,
            {ModeKeys.PREDICT: serving_input_receiver_fn},
            assets_extra=assets_extra,
            as_text=as_text,
            checkpoint_path=checkpoint_path,
            strip_default_attrs=strip_default_attrs,
        )

    def _read(self, read: Callable[[Any], Any]) -> Any:
        if not choice.has_checkpoint(self._model_dir):
            raise ValueError(f"There is no checkpoint in {self._model_dir}. Train first.")
        return choice.use(self._model_dir, lambda prefix: read(health.open_reader(prefix)))


class Estimator(EstimatorV1):
    """A model given as a function, with its state kept in a folder.

        model = Estimator(model_fn, "model", params={"rate": 0.1})
        model.train(input_fn, steps=1000)
        print(model.evaluate(held_out))

    Each call builds a new graph and restores the newest checkpoint into it.

    Args:
        model_fn: Builds the model and returns an `EstimatorSpec`. It takes `features`, and any
            of `labels`, `mode`, `params` and `config`.
        model_dir: Where checkpoints and summaries go. By default, the config's folder, or else
            a temporary one.
        config: A `RunConfig`.
        params: Anything that `model_fn` and `input_fn` should get a copy of.
        warm_start_from: A checkpoint, a SavedModel or a `WarmStartSettings` that supplies
            initial weights.
    """

    @property
    def export_savedmodel(self) -> NoReturn:  # type: ignore[override]
        raise AttributeError(
            "Only tf.compat.v1.estimator.Estimator has `export_savedmodel`. Call "
            "`export_saved_model`, which takes the same arguments but for `strip_default_attrs`."
        )
