"""NumPy, with the large examples batched and differentiated by hand."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.programs import LAYERS, add, matmul, sigmoid


def batched_rnn(weights, sequences, lengths):
    """Longest first, so that the unfinished examples are always a prefix."""
    order = np.argsort(-lengths)
    state = np.zeros((len(order), len(weights)), np.float32)
    width = sequences.shape[2]
    for t in range(lengths.max()):
        live = np.count_nonzero(lengths > t)
        state[:live, :width] = sequences[order[:live], t]
        np.tanh(state[:live] @ weights, out=state[:live, width:])
    return state[np.argsort(order), width:]


def outer(a, b):
    return np.einsum("bi,bj->bij", a, b)


def batched_mlp_grad(weights, x):
    hidden = np.tanh(x @ weights[0])
    y = np.tanh(hidden @ weights[1])
    d_y = 2 * y * (1 - y * y)
    return outer(x, (d_y @ weights[1].T) * (1 - hidden * hidden)), outer(hidden, d_y)


def batched_lstm_grad(weights, sequences):
    count, steps, width = sequences.shape
    inputs = np.empty((count, steps, len(weights)), np.float32)
    d_gates = np.empty((count, steps, weights.shape[1]), np.float32)
    h = c = d_c = np.zeros((count, weights.shape[1] // 4), np.float32)
    inputs[:, :, :width], tape = sequences, []
    for t in range(steps):
        inputs[:, t, width:] = h
        i, f, g, o = np.split(inputs[:, t] @ weights, 4, axis=1)
        i, f, g, o, before = sigmoid(i), sigmoid(f), np.tanh(g), sigmoid(o), c
        c = f * c + i * g
        squashed = np.tanh(c)
        h = o * squashed
        tape.append((i, f, g, o, before, squashed))
    d_h = 2 * h
    for t in reversed(range(steps)):
        i, f, g, o, before, squashed = tape[t]
        d_c = d_c + d_h * o * (1 - squashed * squashed)
        d_i, d_f = d_c * g * i * (1 - i), d_c * before * f * (1 - f)
        d_g, d_o = d_c * i * (1 - g * g), d_h * squashed * o * (1 - o)
        np.concatenate([d_i, d_f, d_g, d_o], axis=1, out=d_gates[:, t])
        d_h, d_c = d_gates[:, t] @ weights[width:].T, d_c * f
    return inputs.mT @ d_gates


def batched_layer(images, kernel):
    """The pooled features, and their pullback. Channels lead, so that copies move whole rows."""
    count, depth, size, _ = images.shape
    span, channels = kernel.shape[2:]
    side = size - span + 1
    matrix = kernel.reshape(-1, channels)
    columns = sliding_window_view(images, (side, side), axis=(2, 3)).reshape(count, -1, side * side)
    features = (matrix.T @ columns).reshape(count, channels, side, side)
    corners = [np.s_[..., i::2, j::2] for i in (0, 1) for j in (0, 1)]
    pooled = np.zeros((count, channels, side // 2, side // 2), np.float32)
    for corner in corners:
        np.maximum(pooled, features[corner], out=pooled)

    def pullback(d_pooled, to_images):
        d_features = np.empty_like(features)
        for corner in corners:
            np.multiply(d_pooled, features[corner] == pooled, out=d_features[corner])
        d_features = d_features.reshape(count, channels, -1)
        d_kernel = (columns @ d_features.mT).reshape(count, *kernel.shape)
        if not to_images:
            return d_kernel, None
        d_columns = (matrix @ d_features).reshape(count, depth, span, span, side, side)
        d_images = np.zeros_like(images)
        for i, j in np.ndindex(span, span):
            d_images[:, :, i : i + side, j : j + side] += d_columns[:, :, i, j]
        return d_kernel, d_images

    return pooled, pullback


def batched_convnet_grad(weights, images, labels):
    first, first_pullback = batched_layer(np.moveaxis(images, 3, 1), weights[0])
    second, second_pullback = batched_layer(first, weights[1])
    features = np.moveaxis(second, 1, 3)
    flat = features.reshape(len(images), -1)
    logits = flat @ weights[2]
    d_logits = np.exp(logits - logits.max(axis=1, keepdims=True))
    d_logits /= d_logits.sum(axis=1, keepdims=True)
    d_logits[np.arange(len(labels)), labels] -= 1
    d_second = np.moveaxis((d_logits @ weights[2].T).reshape(features.shape), 3, 1)
    d_kernel, d_first = second_pullback(d_second, to_images=True)
    return first_pullback(d_first, to_images=False)[0], d_kernel, outer(flat, d_logits)


def batched_jacobian(x):
    slopes = []
    for layer in LAYERS:
        x = np.tanh(x @ layer)
        slopes.append(1 - x * x)
    rows = slopes.pop()[:, :, None] * np.ascontiguousarray(LAYERS[-1].T)
    spare, width = np.empty_like(rows), x.shape[1]
    for layer in LAYERS[-2::-1]:
        rows *= slopes.pop()[:, None]
        np.matmul(rows.reshape(-1, width), layer.T, out=spare.reshape(-1, width))
        rows, spare = spare, rows
    return rows


PROGRAMS = {
    "add": add,
    "matmul": matmul,
    "rnn": batched_rnn,
    "per_example_grad": batched_mlp_grad,
    "lstm_grad": batched_lstm_grad,
    "convnet_grad": batched_convnet_grad,
    "batch_jacobian": batched_jacobian,
}


def forms(workload, args):
    return {"": partial(PROGRAMS[workload.name], *args)} if workload.name in PROGRAMS else {}
