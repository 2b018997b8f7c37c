"""Pass arrays of up to `MAX_PACKED_SIZE` elements to a program as one flat vector per dtype.

TensorFlow's overhead per argument is about half the time of a small network's training step.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

#: Maximum element count of a packed array. Larger arrays are passed separately.
MAX_PACKED_SIZE = 4096


class PackedFunction:
    """Calls a `tf.function` on a nest of arrays shaped like `example_args`, and returns arrays."""

    def __init__(self, function: Callable[..., Any], example_args: Any) -> None:
        self._input_layout = _PackingLayout(example_args)

        def call_unpacked(*vectors: tf.Tensor) -> list[tf.Tensor]:
            results = function(*self._input_layout.unpack_nest(vectors, tf.split, tf.reshape))
            self._output_layout = _PackingLayout(results)
            return self._output_layout.pack_nest(results, tf.concat, tf.reshape)

        # Packing runs outside XLA, because compiling each slice is slow.
        self._concrete_function = tf.function(call_unpacked, autograph=False).get_concrete_function(
            *self._pack_inputs(example_args)
        )
        self._captured_inputs = self._concrete_function.captured_inputs

    def _pack_inputs(self, args: Any) -> list[tf.Tensor]:
        arrays = self._input_layout.pack_nest(args, np.concatenate, np.reshape)
        return [tf.convert_to_tensor(array) for array in arrays]

    def __call__(self, args: Any) -> Any:
        # `call_flat` skips the binding of arguments to a signature, which costs half a millisecond.
        tensors = self._concrete_function.inference_fn.call_flat(
            *self._pack_inputs(args), *self._captured_inputs
        )
        views = [np.asarray(memoryview(tensor)) for tensor in tensors]  # zero-copy, read-only views
        return self._output_layout.unpack_nest(views, _split_vector, np.ndarray.reshape)


def _split_vector(vector: np.ndarray, sizes: list[int]) -> list[np.ndarray]:
    offsets = [0, *itertools.accumulate(sizes)]
    return [vector[start:stop] for start, stop in itertools.pairwise(offsets)]


class _PackingLayout:
    """Assigns each array of up to `MAX_PACKED_SIZE` elements to the flat vector of its dtype."""

    def __init__(self, nest: Any) -> None:
        leaves = tf.nest.flatten(nest)
        self.structure = tf.nest.pack_sequence_as(nest, [0] * len(leaves))
        self.shapes = [tuple(leaf.shape) for leaf in leaves]
        self.sizes = [math.prod(shape) for shape in self.shapes]
        self.large_indices = [i for i, size in enumerate(self.sizes) if size > MAX_PACKED_SIZE]
        self.indices_by_dtype: dict[Any, list[int]] = {}
        for i, leaf in enumerate(leaves):
            if i not in self.large_indices:
                self.indices_by_dtype.setdefault(tf.as_dtype(leaf.dtype), []).append(i)

    def pack_nest(self, nest: Any, concatenate: Callable, reshape: Callable) -> list[Any]:
        leaves = tf.nest.flatten(nest)
        vectors = [
            concatenate([reshape(leaves[i], [-1]) for i in indices], 0)
            for indices in self.indices_by_dtype.values()
        ]
        return vectors + [leaves[i] for i in self.large_indices]

    def unpack_nest(self, vectors: Any, split: Callable, reshape: Callable) -> Any:
        packed_vector_count = len(self.indices_by_dtype)
        leaves = dict(zip(self.large_indices, vectors[packed_vector_count:], strict=True))
        for vector, indices in zip(
            vectors[:packed_vector_count], self.indices_by_dtype.values(), strict=True
        ):
            segments = split(vector, [self.sizes[i] for i in indices])
            for i, segment in zip(indices, segments, strict=True):
                leaves[i] = reshape(segment, self.shapes[i])
        return tf.nest.pack_sequence_as(self.structure, [leaves[i] for i in sorted(leaves)])
