"""The optimisers of the training loop. Both keep the same moments, which checkpoints store."""

from typing import Any

import keras
import tensorflow as tf

from gflowlab.network import PositionalMLP

#: An input weight of magnitude m has the learning rate
#: lr * min(MIN_LR_SCALE + LR_SCALE_PER_MAGNITUDE * m, MAX_LR_SCALE).
MIN_LR_SCALE, LR_SCALE_PER_MAGNITUDE, MAX_LR_SCALE = 0.002, 20.0, 10.0
#: Adam's usual 0.999 averages over 1,000 steps, in which the gradients shrink by orders of
#: magnitude. The updates would shrink with them.
RELATIVE_STEP_BETA_2 = 0.95


class Adam(keras.optimizers.Adam):
    """Keras's Adam, built for `variables`, with its moment estimates as public attributes."""

    def __init__(self, variables: list[keras.Variable], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.build(variables)

    def add_optimizer_variables(self, *args: Any, **kwargs: Any) -> Any:
        self.momenta, self.velocities = super().add_optimizer_variables(*args, **kwargs)
        return self.momenta, self.velocities


class RelativeStepAdam(Adam):
    """Adam whose step size for each input weight of `model` grows with that weight's magnitude.

    Most decisions depend on few earlier tokens. Plain Adam takes equally large steps on the weights
    of all the others, whose gradients are noise. Here those weights stay near 0, while a weight
    with a consistent gradient grows exponentially.
    """

    def __init__(self, model: PositionalMLP) -> None:
        super().__init__(model.trainable_weights, beta_2=RELATIVE_STEP_BETA_2)
        self._first_layer_index = self._get_variable_index(model.kernels[0])
        self._skip_kernel_index = self._get_variable_index(model.skip_kernel)

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        variable_index = self._get_variable_index(variable)
        if variable_index == self._first_layer_index:
            # All weights of one input feature share a magnitude, their root mean square.
            magnitudes = tf.sqrt(tf.reduce_mean(tf.square(variable), axis=1, keepdims=True))
            learning_rate = learning_rate * _compute_lr_scales(magnitudes)
        elif variable_index == self._skip_kernel_index:
            learning_rate = learning_rate * _compute_lr_scales(tf.abs(variable))
        super().update_step(gradient, variable, learning_rate)


def _compute_lr_scales(magnitudes: tf.Tensor) -> tf.Tensor:
    return tf.minimum(MIN_LR_SCALE + LR_SCALE_PER_MAGNITUDE * magnitudes, MAX_LR_SCALE)
