"""`tf.contrib` of TensorFlow 1.15, as far as real programs use it.

`table.py` says where each name comes from, and `modules.py` turns that table into modules. The
other files hold what neither TensorFlow nor tf-slim still has.
"""
