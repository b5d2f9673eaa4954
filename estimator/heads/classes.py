"""The classes of a classifier: how many there are, and what they are called."""

from collections.abc import Sequence

import tensorflow as tf

from . import checks


class Classes:
    """Converts between labels, class ids and class names.

    Unless it is `exact`, the vocabulary may be too long or too short. A class that it does not
    reach is called "UNK".
    """

    def __init__(self, count: int, vocabulary: Sequence[str] | None, exact: bool = True) -> None:
        if vocabulary is not None and not (isinstance(vocabulary, list | tuple) and vocabulary):
            raise ValueError(
                f"label_vocabulary must be a list or tuple of strings. Got {vocabulary!r}."
            )
        if vocabulary is not None and len(vocabulary) != count:
            message = (
                f"label_vocabulary has {len(vocabulary)} entries for {count} classes. "
                "It should name each class once: check n_classes."
            )
            if exact:
                raise ValueError(message)
            tf.get_logger().warning(message)
        self.count = count
        self.vocabulary = vocabulary
        self._eager_table: tf.lookup.StaticHashTable | None = None

    def ids(self, labels: tf.Tensor, fractions: bool = False) -> tf.Tensor:
        """The class id of each label. With `fractions`, numeric labels need not be whole."""
        if self.vocabulary:
            if labels.dtype != tf.string:
                raise ValueError(
                    f"With a label_vocabulary the labels must be strings. Got {labels.dtype.name}."
                )
            labels = self._table().lookup(labels)
        elif labels.dtype == tf.string or not (fractions or labels.dtype.is_integer):
            raise ValueError(
                f"The labels are of type {labels.dtype.name}. Give integer class ids, or strings "
                "and a label_vocabulary."
            )
        meaning = "-1 is a label outside label_vocabulary" if self.vocabulary else "see n_classes"
        labels = tf.cast(labels, tf.float32) if fractions else labels
        return checks.in_range(labels, self.count - 1, meaning)

    def names(self, ids: tf.Tensor) -> tf.Tensor:
        if not self.vocabulary:
            return tf.strings.as_string(ids, name="str_classes")
        return tf.gather([*self.vocabulary, *["UNK"] * (self.count - len(self.vocabulary))], ids)

    def all_ids(self, logits: tf.Tensor) -> tf.Tensor:
        """One row of every class id for each example."""
        return tf.tile(tf.range(self.count)[None], [tf.shape(logits)[0], 1])

    def all_names(self, logits: tf.Tensor) -> tf.Tensor:
        names = self.vocabulary or [str(index) for index in range(self.count)]
        return tf.tile([names], [tf.shape(logits)[0], 1])

    def _table(self) -> tf.lookup.StaticHashTable:
        with tf.init_scope():
            if tf.executing_eagerly() and self._eager_table is not None:
                return self._eager_table
            ids = tf.range(tf.size(self.vocabulary, tf.int64))
            entries = tf.lookup.KeyValueTensorInitializer(self.vocabulary, ids)
            table = tf.lookup.StaticHashTable(entries, default_value=-1)
            if tf.executing_eagerly():
                self._eager_table = table
            return table
