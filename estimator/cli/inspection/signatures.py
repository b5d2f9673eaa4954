"""The inputs and outputs of exports, read without building their graphs."""

import os
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from ..._tf.export import parse_saved_model
from ..._tf.serving import TensorInfo, composite_spec
from ..output import print_table, shape_text


def describe(exports: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The signatures of the sound exports. Of numbered versions, only the newest is read."""
    paths = [export["path"] for export in exports if not export["fault"]]
    numbered = [path for path in paths if os.path.basename(path).isdecimal()]
    numbered.sort(key=lambda path: int(os.path.basename(path)))
    newest = {os.path.dirname(path): path for path in numbered}.values()
    return [
        {
            "export": path,
            "tags": list(graph.meta_info_def.tags),
            "name": name,
            "method": signature.method_name,
            "inputs": _tensors(signature.inputs),
            "outputs": _tensors(signature.outputs),
        }
        for path in paths
        if path in newest or path not in numbered
        for graph in parse_saved_model(path).meta_graphs
        for name, signature in sorted(graph.signature_def.items())
        if not name.startswith("__saved_model_")
    ]


def show(signatures: list[dict[str, Any]]) -> None:
    if not signatures:
        print("\nSignatures: none. `export_saved_model` makes an export.")
    for signature in signatures:
        method, tags = signature["method"].rpartition("/")[2], ",".join(signature["tags"])
        print(f"\nSignature {signature['name']} of {signature['export']} ({method}, tags {tags}):")
        rows = [
            [
                side,
                name,
                f"{t['layout']} {t['dtype']}".removeprefix("dense "),
                shape_text(t["shape"]),
            ]
            for side in ("input", "output")
            for name, t in signature[f"{side}s"].items()
        ]
        print_table(["", "name", "type", "shape"], rows)


def _tensors(infos: Mapping[str, TensorInfo]) -> dict[str, dict[str, Any]]:
    described = {}
    for name, info in sorted(infos.items()):
        if info.HasField("composite_tensor"):
            spec = composite_spec(info)
            layout = "sparse" if isinstance(spec, tf.SparseTensorSpec) else "ragged"
            dtype, shape = spec.dtype, spec.shape
        else:
            layout = "sparse" if info.HasField("coo_sparse") else "dense"
            dtype, shape = tf.as_dtype(info.dtype), tf.TensorShape(info.tensor_shape)
        sizes = None if shape.rank is None else shape.as_list()
        described[name] = {"dtype": dtype.name, "shape": sizes, "layout": layout}
    return described
