"""A predictor made from an export alone, without the model's code."""

import dataclasses
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.serving import SavedModelLoader, tensor_from_info
from ..paths import PathLike, as_text, readable_dir
from .finding import find_export, graph_file, newest_version
from .predictor import feed_values, prepared_run

AnyTensor: TypeAlias = tf.Tensor | tf.SparseTensor | tf.RaggedTensor


def load_predictor(
    export_dir: PathLike,
    *,
    signature: str | None = None,
    tags: str | Iterable[str] = "serve",
    predict_keys: Iterable[str] | None = None,
    config: v1.ConfigProto | None = None,
    graph: tf.Graph | None = None,
) -> "ExportPredictor":
    """Loads an export, and returns it as a function of one batch.

        with estimator.load_predictor("model/export/best") as predict:
            print(predict({"x": rows})["probabilities"])
            predict.refresh()  # Moves to a newer version, if there is one.

    Args:
        export_dir: What `export_saved_model` returned, or the folder that it was given, in which
            case the newest version is loaded.
        signature: The signature to call. By default it is `serving_default`, or the only one.
        tags: The tags of the graph to load, as a list or separated by commas.
        predict_keys: The outputs to compute. By default, all of them.
        config: The configuration of the session.
        graph: An empty graph to load the first version into, instead of a new one.

    Returns:
        An `ExportPredictor`.

    Raises:
        ValueError: If there is no export, or it lacks the tags, the signature or an output.
        OSError: If the export's graph cannot be parsed.
        tf.errors.OpError: If its weights or assets cannot be read.
    """
    tags = [tag.strip() for tag in tags.split(",")] if isinstance(tags, str) else list(tags)
    keys = [predict_keys] if isinstance(predict_keys, str) else list(predict_keys or ())
    request = _Request(signature, tags, keys, config)
    return ExportPredictor(as_text(export_dir, "export_dir"), request, graph)


@dataclasses.dataclass(frozen=True)
class _Request:
    """What to take from each version that is loaded."""

    signature: str | None
    tags: list[str]
    predict_keys: list[str]
    config: v1.ConfigProto | None


@dataclasses.dataclass(frozen=True)
class _Version:
    """One export in a session. A call uses one of these from start to end."""

    folder: str
    written_at: int | None
    signature: str
    session: v1.Session
    feeds: dict[str, AnyTensor]
    fetches: dict[str, AnyTensor]
    run: Callable[..., list[Any]]


class ExportPredictor:
    """What `load_predictor` returns: a function from arrays to arrays, for any thread.

    It is called, refreshed and closed like the result of `Estimator.predictor`.

    Args:
        folder: An export, or a folder of numbered versions.
        request: The signature, tags and outputs to load.
        graph: The graph for the first version, or None for a new one.
    """

    def __init__(self, folder: str, request: _Request, graph: tf.Graph | None = None) -> None:
        self._request = request
        self._changing = threading.Lock()
        self._version: _Version | None = _load(find_export(folder), request, graph)

    @property
    def export_dir(self) -> str:
        """The folder of the version that is in use."""
        return self._open().folder

    @property
    def signature(self) -> str:
        """The key of the signature that is called."""
        return self._open().signature

    @property
    def session(self) -> v1.Session:
        """The session of the version that is in use."""
        return self._open().session

    @property
    def graph(self) -> tf.Graph:
        """The graph of the version that is in use."""
        return self.session.graph

    @property
    def feed_tensors(self) -> dict[str, AnyTensor]:
        """The signature's inputs in `graph`, by name."""
        return dict(self._open().feeds)

    @property
    def fetch_tensors(self) -> dict[str, AnyTensor]:
        """The signature's outputs in `graph`, by name."""
        return dict(self._open().fetches)

    def __call__(self, inputs: Any) -> dict[str, Any]:
        """Computes the predictions for one batch.

        Args:
            inputs: An array for each of the signature's inputs, by name, or the one array if
                there is one input.

        Returns:
            An array for each output, by name.

        Raises:
            ValueError: If the names, types or shapes are not those of the signature.
        """
        version = self._open()
        values = version.run(*feed_values(inputs, version.feeds))
        return dict(zip(version.fetches, values, strict=True))

    def refresh(self, export_dir: PathLike | None = None) -> bool:
        """Loads the newest version beside the one in use, or the export that is named.

        Calls go on meanwhile, each with the old version or the new. On failure the old one stays.

        Args:
            export_dir: An export, or a folder of versions, to move to.

        Returns:
            Whether another export is now in use.

        Raises:
            ValueError, OSError, tf.errors.OpError: As `load_predictor` does.
        """
        with self._changing:
            current = self._open()
            base, name = os.path.split(current.folder)
            if export_dir:
                folder = find_export(as_text(export_dir, "export_dir"))
            else:
                folder = (newest_version(base) if name.isdecimal() else None) or current.folder
            folder = folder.rstrip("/")
            if folder == current.folder and _written_at(folder) in (None, current.written_at):
                return False
            self._version = _load(folder, self._request)
            return True

    def close(self) -> None:
        """Frees the weights, as soon as the calls that are under way have ended."""
        with self._changing:
            self._version = None

    def __enter__(self) -> "ExportPredictor":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> _Version:
        if (version := self._version) is None:
            raise RuntimeError("This predictor is closed. `load_predictor` makes another.")
        return version


def _written_at(folder: str) -> int | None:
    """When an export was written, which tells it from an earlier one of the same name."""
    path = graph_file(folder)
    return tf.io.gfile.stat(path).mtime_nsec if path else None


def _load(folder: str, request: _Request, graph: tf.Graph | None = None) -> _Version:
    folder = folder.rstrip("/")
    written_at = _written_at(folder)
    loader = SavedModelLoader(readable_dir(folder))
    meta_graph = _tagged_graph(loader, request.tags, folder)
    key = _signature_key(meta_graph.signature_def, request.signature, folder)
    signature = meta_graph.signature_def[key]
    if unknown := [name for name in request.predict_keys if name not in signature.outputs]:
        raise ValueError(
            f"`predict_keys` must be among {sorted(signature.outputs)}, the outputs of the "
            f"signature {key!r}. Received: {unknown}"
        )
    if graph is not None and graph.get_operations():
        raise ValueError("`graph` must be empty, as the export's names could clash with its own.")
    with (graph or tf.Graph()).as_default():
        session = v1.Session(config=request.config or v1.ConfigProto(allow_soft_placement=True))
        loader.load(session, request.tags, clear_devices=True)
        feeds = {k: tensor_from_info(signature.inputs[k]) for k in sorted(signature.inputs)}
        outputs = request.predict_keys or sorted(signature.outputs)
        fetches = {k: tensor_from_info(signature.outputs[k]) for k in outputs}
        # A prepared call cannot fetch what it feeds, and a model may echo an input.
        copies = [tf.identity(tensor) for tensor in fetches.values()]
    run = prepared_run(session, list(feeds.values()), copies)
    return _Version(folder, written_at, key, session, feeds, fetches, run)


def _tagged_graph(loader: SavedModelLoader, tags: list[str], folder: str) -> v1.MetaGraphDef:
    graphs = loader.saved_model.meta_graphs
    for meta_graph in graphs:
        if set(meta_graph.meta_info_def.tags) == set(tags):
            return meta_graph
    available = [",".join(meta_graph.meta_info_def.tags) for meta_graph in graphs]
    raise ValueError(
        f"`tags` must be one of {available}, those of the graphs in {folder}. Received: "
        f"{','.join(tags)!r}"
    )


def _signature_key(signatures: Iterable[str], wanted: str | None, folder: str) -> str:
    keys = sorted(key for key in signatures if not key.startswith("__saved_model_"))
    if wanted is None:
        wanted = keys[0] if len(keys) == 1 else tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
    if wanted not in keys:
        raise ValueError(
            f"The export {folder} has no signature {wanted!r}. Set `signature` to one of {keys}."
        )
    return wanted
