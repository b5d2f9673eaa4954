"""Private names that `tf.contrib` made public. TensorFlow 2 has them, but does not export them.

These are parts of the rows in `tf1/contrib/table.py`, so nothing is imported until it is used.
"""

from typing import Any

_PYTHON = "tensorflow.python"

FRAMEWORK = {
    f"{_PYTHON}.framework.ops": "get_name_scope prepend_name_scope strip_name_scope",
    f"{_PYTHON}.framework.smart_cond": "smart_case smart_cond smart_constant_value",
    f"{_PYTHON}.framework.tensor_spec": "BoundedTensorSpec",
    f"{_PYTHON}.util": "nest",
    f"{_PYTHON}.util.deprecation": "deprecated deprecated_arg_values deprecated_args",
}
LOOKUP = {
    f"{_PYTHON}.ops.lookup_ops": """FastHashSpec HashTable HasherSpec IdTableWithHashBuckets
        InitializableLookupTableBase LookupInterface MutableHashTable StrongHashSpec
        TableInitializerBase TextFileIdTableInitializer TextFileStringTableInitializer
        index_table_from_file index_to_string_table_from_file"""
}


def adam_settings(optimizer: Any) -> tuple[Any, Any, Any, Any]:
    """The tensors of an `AdamOptimizer`'s learning rate, two betas and epsilon, for a subclass."""
    return optimizer._lr_t, optimizer._beta1_t, optimizer._beta2_t, optimizer._epsilon_t


def adam_powers(optimizer: Any) -> tuple[Any, Any]:
    """The variables `beta1_power` and `beta2_power` of an `AdamOptimizer`, for a subclass."""
    return optimizer._get_beta_accumulators()
