"""Which checkpoint to restore, how a new one is committed, and which old ones stay.

A checkpoint is known by its prefix, such as `model/model.ckpt-100`. Its files are the prefix plus
`.index`, `.data-00000-of-00001` and so on. The `checkpoint` file beside them lists the checkpoints
that have been committed.
"""
