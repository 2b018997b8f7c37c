"""The configuration of an agent's network. Keras objects are stored in shared programs."""

import itertools
import math
import random
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import keras
import numpy as np

from gflowlab._utils import validation
from gflowlab.engine.runtime import use_cpu
from gflowlab.engine.state import TrainState
from gflowlab.engine.tracing import compute_model_key
from gflowlab.envs.base import Environment
from gflowlab.envs.enumerable import EnumerableEnv
from gflowlab.network import MLP, Network, PositionalMLP, count_outputs

MAX_WEIGHTS = 10_000_000
MIN_DEFAULT_WIDTH = 32
#: The scale of the output layer's initial weights, which makes the untrained policies nearly
#: uniform.
OUTPUT_INIT_SCALE = 0.1

ModelFactory = Callable[[int, int], keras.Model]


@dataclass(frozen=True)
class ModelConfig:
    """An environment, and either the widths of the default model or a custom model."""

    env: Environment
    learn_backward: bool
    hidden: tuple[int, ...] | None
    custom_model: keras.Model | None = None
    #: The memoised program lookups of one call, or None. See `with_program_cache`.
    program_cache: dict[Hashable, Any] | None = None

    def with_program_cache(self) -> Self:
        """Return a copy that memoises program lookups, valid for the duration of one call."""
        return replace(self, program_cache={})

    @property
    def cache_key(self) -> Hashable:
        """A key that is equal for networks that can share a compiled program."""
        model_key = None
        if self.custom_model is not None:
            model_key = compute_model_key(self.custom_model, self.env.n_features)
        return self.learn_backward, self.hidden, model_key

    @property
    def is_position_specific(self) -> bool:
        return bool(self.hidden) and self.env.training_defaults.position_specific

    @property
    def extra_weight_shapes(self) -> list[tuple[int, ...]]:
        """The shapes of the default model's weights that follow those of its MLP."""
        if not self.is_position_specific:
            return []
        return PositionalMLP.get_extra_shapes(self.env, self.hidden)  # type: ignore[arg-type]

    @property
    def n_activations(self) -> int:
        """The approximate number of activations that the model computes for one state."""
        if self.custom_model is None:
            return sum(self.hidden or ())
        layer_widths = [weight.shape[-1] for weight in self.custom_model.weights if weight.ndim]
        return self.env.n_features + sum(layer_widths)

    def build_network(self) -> Network:
        """Return a network to which `assign_weights` can assign an agent's weights."""
        env, model = self.env, self.custom_model
        with use_cpu():
            log_z = keras.Variable(0.0, dtype="float32", name="log_z")
            if self.is_position_specific:
                model = PositionalMLP(env, self.hidden)  # type: ignore[arg-type]
            elif model is None:
                model = MLP(env.n_features, self.hidden or (), count_outputs(env))
        return Network(env, model, log_z, self.learn_backward)

    def init_weights(self, seed: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return the initial trainable and non-trainable weights."""
        if self.custom_model is not None:
            trainable_weights = [weight.numpy() for weight in self.custom_model.trainable_weights]
            return trainable_weights, [
                weight.numpy() for weight in self.custom_model.non_trainable_weights
            ]
        rng, weights = np.random.default_rng(seed), []
        for fan_in, fan_out in _get_kernel_shapes(self.env, self.hidden or ()):
            glorot_limit = np.sqrt(6 / (fan_in + fan_out))  # Glorot uniform initialisation
            weights += [
                rng.uniform(-glorot_limit, glorot_limit, (fan_in, fan_out)),
                np.zeros(fan_out),
            ]
        weights[-2] *= OUTPUT_INIT_SCALE
        if self.is_position_specific:
            weights[0][self.env.list_zero_initialized_features()] = 0  # type: ignore[attr-defined]
            weights += [np.zeros(shape) for shape in self.extra_weight_shapes]
        return [weight.astype(np.float32) for weight in weights], []


def get_weights(train_state: TrainState) -> list[Any]:
    """Return the arrays that inference needs, in the order that `assign_weights` expects."""
    parameters = train_state.parameters
    return [*parameters.model, *train_state.non_trainable, parameters.log_z]


def assign_weights(network: Network, weights: list[Any]) -> Network:
    """Assign an agent's `weights` to the variables of `network`, and return `network`."""
    model = network.model
    variables = [*model.trainable_weights, *model.non_trainable_weights, network.log_z]
    for variable, value in zip(variables, weights, strict=True):
        variable.assign(value)
    return network


def make_model_config(
    env: Environment, learn_backward: bool, hidden: Any, network: ModelFactory | None, seed: int
) -> ModelConfig:
    """Validate `hidden` and `network`. With neither, size the default model for `env`."""
    if network is not None and hidden is not None:
        raise TypeError(f"hidden={hidden} sizes the default model: leave it out with network=.")
    if network is not None:
        return ModelConfig(env, learn_backward, None, _build_custom_model(network, env, seed))
    if hidden is None:
        hidden = (_choose_width(env),) * 2
    elif np.ndim(hidden) == 0:
        hidden = [hidden]
    hidden_widths = tuple(validation.validate_integer("hidden", width) for width in hidden)
    model_config = ModelConfig(env, learn_backward, hidden_widths)
    weight_shapes = [*_get_kernel_shapes(env, hidden_widths), *model_config.extra_weight_shapes]
    n_weights = sum(map(math.prod, weight_shapes))
    if n_weights > MAX_WEIGHTS:
        raise ValueError(
            f"hidden={hidden_widths} makes {n_weights:,} weights on {env!r}, past the limit of "
            f"{MAX_WEIGHTS:,}: use narrower layers, or fewer features."
        )
    return model_config


def _choose_width(env: Environment) -> int:
    """Return a hidden width that increases with the state count and decreases with input count."""
    if env.training_defaults.position_specific:
        # Use half the maximum width, because `PositionalMLP` has additional weights for each
        # position.
        return 2 * MIN_DEFAULT_WIDTH
    n_states = env.n_states if isinstance(env, EnumerableEnv) else np.inf
    if n_states <= 100:
        hidden_width = MIN_DEFAULT_WIDTH
    elif n_states <= 600:
        hidden_width = 2 * MIN_DEFAULT_WIDTH
    else:
        hidden_width = 4 * MIN_DEFAULT_WIDTH
    max_weights = env.training_defaults.max_first_layer_weights
    while hidden_width > MIN_DEFAULT_WIDTH and hidden_width * env.n_features > max_weights:
        hidden_width //= 2
    return hidden_width


def _get_kernel_shapes(env: Environment, hidden: tuple[int, ...]) -> list[tuple[int, int]]:
    return list(itertools.pairwise([env.n_features, *hidden, count_outputs(env)]))


def _build_custom_model(factory: Any, env: Environment, seed: int) -> keras.Model:
    """Build and validate a user's model, with initial weights that `seed` determines."""
    n_inputs, n_outputs = env.n_features, count_outputs(env)
    call_text = f"network({n_inputs}, {n_outputs})"
    error_hint = (
        "give a function make(n_inputs, n_outputs) that builds and returns a new keras.Model"
    )
    if isinstance(factory, keras.Layer) or not callable(factory):
        raise TypeError(f"network={validation.format_value(factory)}: {error_hint}.")
    random_state = random.getstate()  # Keras seeds its initialisers from the `random` module
    try:
        random.seed(seed)
        with use_cpu():
            model = factory(n_inputs, n_outputs)
            if not isinstance(model, keras.Model):
                raise TypeError(
                    f"{call_text} returned {validation.format_value(model)}: {error_hint}."
                )
            # The first call also creates the model's variables.
            outputs = model(keras.ops.zeros((2, n_inputs)))
    finally:
        random.setstate(random_state)
    # Reject a model that another agent uses, because that agent has overwritten its initial
    # weights.
    if getattr(model, "is_owned_by_agent", False):
        raise ValueError(f"{call_text} returned a model that an agent already has: {error_hint}.")
    if getattr(outputs, "shape", None) != (2, n_outputs) or outputs.dtype != "float32":
        raise ValueError(
            f"{call_text} gives {validation.format_value(outputs)} for 2 states: end the model in "
            f"keras.layers.Dense(n_outputs), which gives float32 of shape {(2, n_outputs)}."
        )
    if not 0 < model.count_params() <= MAX_WEIGHTS or not model.trainable_weights:
        raise ValueError(
            f"{call_text} has {model.count_params():,} weights: give it from 1 to "
            f"{MAX_WEIGHTS:,}, some of them trainable."
        )
    model.is_owned_by_agent = True
    return model
