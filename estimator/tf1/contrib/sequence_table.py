"""The rows of `tf.contrib` for recurrent cells, CRFs and decoders, as in `dropin.table`."""

ROWS: dict[str, dict[str, str]] = {}
