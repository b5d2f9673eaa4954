"""`tf.contrib.predictor`: a model as a function from a dict of arrays to a dict of arrays."""

import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from ...core import EstimatorV1
from ...export.loading import load_predictor
from ...export.saved_model import InputReceiver
from ...paths import PathLike, as_text


class Predictor:
    """Runs a loaded model.

    Args:
        session: The session that holds the model.
        feed_tensors: Its inputs, by name.
        fetch_tensors: Its outputs, by name.
    """

    def __init__(
        self,
        session: v1.Session,
        feed_tensors: dict[str, tf.Tensor],
        fetch_tensors: dict[str, tf.Tensor],
    ) -> None:
        self.session, self.graph = session, session.graph
        self.feed_tensors, self.fetch_tensors = feed_tensors, fetch_tensors

    def __call__(self, input_dict: Mapping[str, Any]) -> dict[str, Any]:
        """Computes the outputs.

        Args:
            input_dict: Values by the name of their input. Those that are None are not fed.

        Returns:
            An array for each output.

        Raises:
            ValueError: If a name is not that of an input.
        """
        if unknown := sorted(input_dict.keys() - self.feed_tensors.keys()):
            raise ValueError(
                f"`input_dict` has {unknown}, but the inputs are {sorted(self.feed_tensors)}."
            )
        given = {name: value for name, value in input_dict.items() if value is not None}
        feeds = {self.feed_tensors[name]: value for name, value in given.items()}
        return self.session.run(self.fetch_tensors, feeds)

    def __repr__(self) -> str:
        return f"Predictor(feed_tensors={self.feed_tensors}, fetch_tensors={self.fetch_tensors})"


def from_saved_model(
    export_dir: PathLike,
    signature_def_key: str | None = None,
    signature_def: Any = None,
    input_names: Mapping[str, str] | None = None,
    output_names: Mapping[str, str] | None = None,
    tags: str | None = None,
    graph: tf.Graph | None = None,
    config: v1.ConfigProto | None = None,
) -> Predictor:
    """Loads a SavedModel.

    Args:
        export_dir: Its folder.
        signature_def_key: The signature to run. The default is `serving_default`.
        signature_def: A `SignatureDef` to run instead of one of the export's own.
        input_names: Instead of a signature, a tensor's name for each input.
        output_names: With `input_names`, a tensor's name for each output.
        tags: The tags of the graph, separated by commas. The default is `serve`.
        graph: The graph to load it into, instead of a new one.
        config: The configuration of the session.

    Returns:
        The predictor.

    Raises:
        ValueError: If the tensors are chosen in more than one way, or the export lacks them.
    """
    if (input_names is None) != (output_names is None):
        raise ValueError("`input_names` and `output_names` go together. Give both or neither.")
    if sum(way is not None for way in (signature_def_key, signature_def, input_names)) > 1:
        raise ValueError("Give only one of `signature_def_key`, `signature_def` and `input_names`.")
    tags = tags or tf.saved_model.SERVING
    if signature_def is None and input_names is None and graph is None:
        loaded = load_predictor(export_dir, signature=signature_def_key, tags=tags, config=config)
        return Predictor(loaded.session, loaded.feed_tensors, loaded.fetch_tensors)

    # `load_predictor` needs an empty graph and one of the export's signatures.
    session = v1.Session(graph=graph or tf.Graph(), config=config)
    with session.graph.as_default():
        folder = as_text(export_dir, "export_dir")
        signatures = v1.saved_model.load(session, tags.split(","), folder).signature_def
    if input_names is None or output_names is None:
        key = signature_def_key or tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
        if signature_def is None and key not in signatures:
            raise ValueError(
                f"`signature_def_key` must be among {sorted(signatures)}, not {key!r}."
            )
        signature = signatures[key] if signature_def is None else signature_def
        input_names = {name: info.name for name, info in signature.inputs.items()}
        output_names = {name: info.name for name, info in signature.outputs.items()}
    feeds, fetches = (
        {key: session.graph.get_tensor_by_name(name) for key, name in names.items()}
        for names in (input_names, output_names)
    )
    return Predictor(session, feeds, fetches)


def from_estimator(
    estimator: EstimatorV1,
    serving_input_receiver_fn: Callable[[], InputReceiver],
    output_key: str | None = None,
    graph: tf.Graph | None = None,
    config: v1.ConfigProto | None = None,
) -> Predictor:
    """Loads an Estimator's latest checkpoint, by way of a temporary export.

    Args:
        estimator: The trained Estimator.
        serving_input_receiver_fn: As for `Estimator.export_saved_model`.
        output_key: The export output to run. The default is `serving_default`.
        graph: The graph to load it into, instead of a new one.
        config: The configuration of the session.

    Returns:
        The predictor.
    """
    with tempfile.TemporaryDirectory() as folder:
        export = estimator.export_saved_model(folder, serving_input_receiver_fn)
        return from_saved_model(export, output_key, graph=graph, config=config)
