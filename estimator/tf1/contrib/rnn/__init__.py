"""The cells of `tf.contrib.rnn` that Keras 2 does not have.

The names of the variables, the order of the gates in a kernel and the attributes that begin with
an underscore are 1.15's, because checkpoints and subclasses depend on them.
"""
