"""Rebuilds an activation, a normalizer or a link function from Keras's own operations.

A `Lambda` layer would need the function's code wherever the model is loaded.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras import ops

_ACTIVATIONS = {"Elu", "Relu", "Relu6", "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh"}
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Abs": ops.absolute,
    "Add": ops.add,
    "AddV2": ops.add,
    "Erf": ops.erf,
    "Erfc": lambda x: ops.subtract(1.0, ops.erf(x)),
    "Exp": ops.exp,
    "Floor": ops.floor,
    "Log": ops.log,
    "Log1p": ops.log1p,
    "Maximum": ops.maximum,
    "Minimum": ops.minimum,
    "Mul": ops.multiply,
    "Neg": ops.negative,
    "Pow": ops.power,
    "RealDiv": ops.divide,
    "Rsqrt": ops.rsqrt,
    "Sign": ops.sign,
    "Sqrt": ops.sqrt,
    "Square": ops.square,
    "Sub": ops.subtract,
}


class NoLayer(Exception):
    """A part of a model has no counterpart among Keras's own layers. The message says why."""


def apply(
    function: Callable[[tf.Tensor], tf.Tensor], values: keras.KerasTensor, role: str
) -> keras.KerasTensor:
    """Does to `values` what `function` does. `role` names the function in an error."""
    with tf.Graph().as_default():
        argument = tf.compat.v1.placeholder(values.dtype, values.shape)
        result = tf.convert_to_tensor(function(argument))
    built = {argument.name: values}

    def translated(tensor: tf.Tensor) -> Any:
        if tensor.name not in built:
            built[tensor.name] = _translate(tensor, translated, role)
        return built[tensor.name]

    output = translated(result)
    if not isinstance(output, keras.KerasTensor):
        raise NoLayer(f"its {role} ignores its argument")
    return output


def _translate(tensor: tf.Tensor, translated: Callable[[tf.Tensor], Any], role: str) -> Any:
    op = tensor.op
    if _is_constant(op):
        with tf.compat.v1.Session(graph=op.graph) as session:
            value = session.run(tensor)
        return value if value.ndim else value.item()
    if op.type in ("Identity", "IdentityN"):
        return translated(op.inputs[tensor.value_index])
    if op.type == "Cast":
        return ops.cast(translated(op.inputs[0]), tensor.dtype.name)
    if op.type == "LeakyRelu":
        return keras.layers.LeakyReLU(op.get_attr("alpha"))(translated(op.inputs[0]))
    if op.type in _ACTIVATIONS:
        return keras.layers.Activation(op.type.lower())(translated(op.inputs[0]))
    if op.type in _OPERATIONS:
        return _OPERATIONS[op.type](*map(translated, op.inputs))
    raise NoLayer(f"its {role} uses the op {op.type}, and only elementwise arithmetic carries over")


def _is_constant(op: tf.Operation) -> bool:
    if op.type == "Const":
        return True
    is_pure = op.type in _OPERATIONS or op.type in ("Cast", "Identity")
    return is_pure and all(_is_constant(tensor.op) for tensor in op.inputs)
