"""`tf.contrib.seq2seq`: decoding loops, attention and beam search.

Programs subclass these classes, so the attributes that begin with an underscore keep 1.15's names.
"""
