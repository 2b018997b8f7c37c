import numpy as np
import tensorflow as tf

from tools.lessons.example_answers import expect_failure, expect_pass


@expect_pass("forward_mask")
def build_mask_as_nested_list(states, size):
    return [[x + 1 < size for x in state] + [True] for state in states]


@expect_pass("forward_mask")
def build_mask_in_tensorflow(states, size):
    return tf.pad(tf.not_equal(states, size - 1), [[0, 0], [0, 1]], constant_values=True)


@expect_failure("forward_mask", "Your values are right, but they are numbers, and a mask must hold")
def return_float_mask(states, size):
    return np.hstack([states < size - 1, np.ones((len(states), 1))])


@expect_failure(
    "forward_mask", "Your function changes its argument `states`, which the lesson goes"
)
def increment_argument_in_place(states, size):
    states += 1
    return np.column_stack([states < size, np.ones(len(states), dtype=bool)])


@expect_pass("backward_mask")
def cast_clipped_states_to_bool(states):
    return np.minimum(states, 1).astype(bool)


@expect_failure(
    "backward_mask", "There is no stop action going backward: return one column for each"
)
def add_backward_stop_column(states):
    return np.column_stack([states > 0, (states == 0).all(axis=1)])


@expect_failure("backward_mask", "Each backward action depends on its own coordinate alone, not on")
def mask_only_initial_state(states):
    return np.repeat((states.sum(axis=1) > 0)[:, None], states.shape[1], axis=1)


@expect_pass("masked_log_softmax")
def subtract_large_constant(logits, mask):
    masked_logits = logits - 1e4 * (1 - tf.cast(mask, tf.float32))
    return masked_logits - tf.reduce_logsumexp(masked_logits, axis=-1, keepdims=True)


@expect_pass("masked_log_softmax")
def fill_below_minimum_logit(logits, mask):
    masked_logits = tf.where(mask, logits, tf.reduce_min(logits) - 1e3)
    return tf.keras.ops.log_softmax(masked_logits)


@expect_failure(
    "masked_log_softmax", "Your probabilities are close, but the logarithm of an unlikely"
)
def add_epsilon_inside_log(logits, mask):
    """The epsilon bounds every log-probability below by about -20.7."""
    return tf.math.log(tf.nn.softmax(tf.where(mask, logits, -1e9)) + 1e-9)


@expect_failure("masked_log_softmax", "`logits` is a tensor, and tensors are immutable")
def assign_through_boolean_mask(logits, mask):
    logits[~mask] = -1e9
    return tf.nn.log_softmax(logits)


@expect_failure("masked_log_softmax", "A NumPy or math function turns a tensor into a plain value")
def apply_numpy_exp_to_tensor(logits, mask):
    weights = np.exp(logits) * mask
    return np.log(weights / weights.sum(axis=-1, keepdims=True))
