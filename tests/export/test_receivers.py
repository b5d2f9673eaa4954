import re

import pytest
import tensorflow as tf

from tests.export.export_programs import Labeled, receivers_of


@pytest.mark.parametrize("argument", receivers_of(None, None))
def test_a_value_that_is_not_a_tensor_is_named(argument):
    tensor = tf.zeros([1])
    with pytest.raises(ValueError, match=f"`{re.escape(argument)}.*Labeled"):
        receivers_of(Labeled(tensor), tensor)[argument]()
