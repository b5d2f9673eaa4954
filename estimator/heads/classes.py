"""The classes of a classifier: how many there are, and what they are called."""

from collections.abc import Sequence

import tensorflow as tf

from ..export import ClassificationOutput
from . import checks


class Classes:
    """Converts between labels, class ids and class names.

    Args:
        count: The number of classes. It is a tensor only if its value is unknown until a run.
        vocabulary: The name of each class, or None if labels are ids.
        exact: Whether a vocabulary of another length than `count` is an error. Otherwise it is a
            warning, and a class that has no name is called "UNK".
    """

    def __init__(
        self, count: int | tf.Tensor, vocabulary: Sequence[str] | None, exact: bool = True
    ) -> None:
        if vocabulary is not None:
            if not (isinstance(vocabulary, list | tuple) and vocabulary):
                raise ValueError(
                    f"label_vocabulary must be a list or tuple of strings. Got {vocabulary!r}."
                )
            if tf.is_tensor(count):
                count = len(vocabulary)
            if len(vocabulary) != count:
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

    def ids(self, labels: tf.Tensor, allow_fractions: bool = False) -> tf.Tensor:
        """Returns the class id of each label, and checks that it is in range."""
        if self.vocabulary:
            if labels.dtype != tf.string:
                raise ValueError(
                    f"With a label_vocabulary the labels must be strings. Got {labels.dtype.name}."
                )
            labels = self._id_table().lookup(labels)
        elif labels.dtype == tf.string or not (allow_fractions or labels.dtype.is_integer):
            raise ValueError(
                f"The labels are of type {labels.dtype.name}. Give integer class ids, or strings "
                "and a label_vocabulary."
            )
        hint = "-1 is a label outside label_vocabulary" if self.vocabulary else "see n_classes"
        labels = tf.cast(labels, tf.float32) if allow_fractions else labels
        return checks.labels_in_range(labels, self.count - 1, hint)

    def names(self, ids: tf.Tensor) -> tf.Tensor:
        """Returns the name of each class id. With no vocabulary, that is the id as a string."""
        if not self.vocabulary:
            return tf.strings.as_string(ids, name="str_classes")
        unnamed = ["UNK"] * (self.count - len(self.vocabulary))
        return tf.gather([*self.vocabulary, *unnamed], ids)

    def all_ids(self, logits: tf.Tensor) -> tf.Tensor:
        """Returns a row of all the class ids for each example."""
        return tf.tile(tf.range(self.count)[None], [tf.shape(logits)[0], 1])

    def all_names(self, logits: tf.Tensor) -> tf.Tensor:
        """Returns a row of all the class names for each example."""
        if tf.is_tensor(self.count):
            names = tf.strings.as_string(tf.range(self.count))
        else:
            names = self.vocabulary or [str(index) for index in range(self.count)]
        return tf.tile([names], [tf.shape(logits)[0], 1])

    def classification_output(self, scores: tf.Tensor) -> ClassificationOutput:
        """Returns the serving signature that pairs each class's score with its name."""
        return ClassificationOutput(scores, self.all_names(scores))

    def _id_table(self) -> tf.lookup.StaticHashTable:
        """Returns a table from names to ids. Each graph gets its own, and eager calls share one."""
        with tf.init_scope():
            if tf.executing_eagerly() and self._eager_table is not None:
                return self._eager_table
            ids = tf.range(tf.size(self.vocabulary, tf.int64))
            entries = tf.lookup.KeyValueTensorInitializer(self.vocabulary, ids)
            table = tf.lookup.StaticHashTable(entries, default_value=-1)
            if tf.executing_eagerly():
                self._eager_table = table
            return table
