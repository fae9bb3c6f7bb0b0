"""Activation functions with the steps of their gradients, biases, softmax and losses."""

import numpy as np

from loopwise.api.derivatives import stop_gradient
from loopwise.graph.operations.arguments import (
    BINARY,
    FLOAT32,
    UNARY,
    other_axes,
    per_channel,
    within,
)
from loopwise.graph.operations.registry import declare, declare_all, operation
from loopwise.library.intrinsics import Array

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


@operation("Sigmoid", UNARY)
def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


@operation("Relu", UNARY)
def relu(x: Array) -> Array:
    # The factor makes the slope at zero TensorFlow's 0, and is much quicker than `np.where`.
    return np.maximum(x, 0) * (x > 0)


@operation("Relu6", UNARY)
def relu6(x: Array) -> Array:
    return np.where(x >= 6, 6, relu(x))


@operation("LeakyReluGrad", BINARY, T=FLOAT32)
def leak(dy: Array, x: Array, *, alpha: float = 0.2) -> Array:
    return np.where(x > 0, dy, dy * x.dtype.type(np.float32(alpha)))


declare("LeakyRelu", UNARY, lambda x, *, alpha=0.2: leak(x, x, alpha=alpha), T=FLOAT32)
declare_all(
    UNARY,
    Elu=lambda x: np.where(x < 0, np.expm1(x), x),
    Selu=lambda x: SELU_SCALE * np.where(x < 0, SELU_ALPHA * np.expm1(x), x),
    Softplus=lambda x: np.logaddexp(x, 0),
    Softsign=lambda x: x / (1 + abs(x)),
    L2Loss=lambda x: np.square(x).sum() / 2,
)


# The steps of TensorFlow's gradients, from a cotangent and the function's argument or result
declare_all(
    BINARY,
    ReluGrad=lambda dy, x: dy * (x > 0),
    Relu6Grad=lambda dy, x: dy * ((x > 0) & (x < 6)),
    EluGrad=lambda dy, y: np.where(y < 0, dy * (y + 1), dy),
    SeluGrad=lambda dy, y: dy * np.where(y < 0, y + SELU_SCALE * SELU_ALPHA, SELU_SCALE),
    SoftplusGrad=lambda dy, x: dy * sigmoid(x),
    SoftsignGrad=lambda dy, x: dy / np.square(1 + abs(x)),
)


@operation("BiasAdd BiasAddV1", BINARY)
def add_bias(x: Array, bias: Array, *, data_format: str = "NHWC") -> Array:
    return x + per_channel(bias, x, data_format)


@operation("BiasAddGrad", UNARY)
def bias_gradient(dy: Array, *, data_format: str = "NHWC") -> Array:
    return dy.sum(other_axes(dy, data_format), dy.dtype)


def _shifted(logits: Array) -> Array:
    return logits - stop_gradient(logits.max(-1, keepdims=True, initial=-np.inf))


@operation("Softmax", UNARY)
def softmax(logits: Array) -> Array:
    weights = np.exp(_shifted(logits))
    return weights / weights.sum(-1, keepdims=True)


@operation("LogSoftmax", UNARY)
def log_softmax(logits: Array) -> Array:
    shifted = _shifted(logits)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


@operation("SoftmaxCrossEntropyWithLogits", "T T -> loss:T backprop:T")
def cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    logs = log_softmax(np.broadcast_arrays(logits, labels)[0])
    return -(labels * logs).sum(-1), np.exp(logs) - labels


@operation("SparseSoftmaxCrossEntropyWithLogits", "T Tlabels -> loss:T backprop:T")
def sparse_cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    count, classes = logits.shape
    chosen = within(labels, classes).reshape((count, 1)) == np.arange(classes)
    logs = log_softmax(logits)
    return -np.where(chosen, logs, 0).sum(-1), np.exp(logs) - chosen
