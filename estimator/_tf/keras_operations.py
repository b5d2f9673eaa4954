"""The operations behind Keras 3 tensors. The public way needs a model, and so unique names."""

from collections.abc import Iterable

import keras


def operations_behind(tensors: Iterable[keras.KerasTensor]) -> list[keras.Operation]:
    """The layers and ops that `tensors` come from, each once, beginning with the nearest."""
    pending = list(tensors)
    seen = set(map(id, pending))
    operations = {}
    for tensor in pending:
        operation, node_index, _ = tensor._keras_history
        operations[id(operation)] = operation
        for earlier in operation._inbound_nodes[node_index].input_tensors:
            if id(earlier) not in seen:
                seen.add(id(earlier))
                pending.append(earlier)
    return list(operations.values())
