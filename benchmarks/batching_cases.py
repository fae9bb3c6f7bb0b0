"""The batching cases: their inputs, the plain functions that loopwise gets, and NumPy by hand.

Every function takes the shared weights first, and then one example or a batch of them.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import loopwise as lw

rng = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return scale * rng.standard_normal(shape, np.float32)


def convnet_inputs():
    weights = normal(1, 5, 5, 8, scale=0.2), normal(8, 3, 3, 16, scale=0.1)
    return (*weights, normal(400, 10, scale=0.05)), normal(128, 28, 28, 1), rng.integers(0, 10, 128)


INPUTS = {
    "add": lambda: (normal(1024), normal(4096, 1024)),
    "matmul": lambda: (normal(512, 512), normal(2048, 512)),
    "rnn": lambda: (normal(256, 128, scale=0.05), normal(256, 100, 128), rng.integers(1, 101, 256)),
    "mlp_grad": lambda: (
        (normal(784, 128, scale=0.03), normal(128, 10, scale=0.1)),
        normal(128, 784),
    ),
    "lstm_grad": lambda: (normal(128, 256, scale=0.1), normal(64, 20, 64)),
    "convnet_grad": convnet_inputs,
    "jacobian": lambda: (normal(8, 64, 64, scale=0.15), normal(256, 64)),
    "lstm_hessian": lambda: (normal(80, 256, scale=0.1), normal(16, 16)),
}


def add(bias, x):
    return x + bias


def matmul(weights, x):
    return x @ weights


def rnn(weights, sequence, length):
    h = np.zeros(weights.shape[1], np.float32)
    for t in range(length):
        h = np.tanh(np.concatenate([sequence[t], h]) @ weights)
    return h


def mlp_loss(weights, x):
    return np.sum(np.tanh(np.tanh(x @ weights[0]) @ weights[1]) ** 2)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm_loss(weights, sequence):
    h = c = np.zeros(weights.shape[1] // 4, np.float32)
    for x in sequence:
        i, f, g, o = np.split(np.concatenate([x, h]) @ weights, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
    return np.sum(h**2)


def convolve_and_pool(image, kernel):
    windows = sliding_window_view(image, kernel.shape[1:3], axis=(0, 1))
    features = np.tensordot(windows, kernel, 3)
    height, width, channels = features.shape
    return np.maximum(features.reshape(height // 2, 2, width // 2, 2, channels).max(axis=(1, 3)), 0)


def convnet_loss(weights, image, label):
    features = convolve_and_pool(convolve_and_pool(image, weights[0]), weights[1])
    logits = features.reshape(-1) @ weights[2]
    odds = np.exp(logits - logits.max())
    return -np.log(odds[label] / odds.sum())


def deep_net(layers, x):
    for layer in layers:
        x = np.tanh(x @ layer)
    return x


PER_EXAMPLE = {
    "add": add,
    "matmul": matmul,
    "rnn": rnn,
    "mlp_grad": lw.grad(mlp_loss),
    "lstm_grad": lw.grad(lstm_loss),
    "convnet_grad": lw.grad(convnet_loss),
    "jacobian": lw.jacobian(deep_net, 1),
}


def hessian_by_rows(weights, sequence):
    def row(i):
        direction = (np.arange(sequence.size) == i).astype(np.float32).reshape(sequence.shape)
        return lw.jvp(lw.grad(lambda s: lstm_loss(weights, s)), (sequence,), (direction,))[1]

    return lw.for_loop(row, None, sequence.size).reshape(sequence.shape + sequence.shape)


def with_vmap(case, args):
    if case == "lstm_hessian":
        program = lw.hessian(lstm_loss, 1)
    else:
        program = lw.vmap(PER_EXAMPLE[case], in_axes=(None,) + (0,) * (len(args) - 1))
    return lambda: program(*args)


def with_for_loop(case, args):
    fn = PER_EXAMPLE.get(case)

    def in_order(weights, *batch):
        return lw.for_loop(lambda i: fn(weights, *[x[i] for x in batch]), None, len(batch[0]))

    program = lw.jit(hessian_by_rows if case == "lstm_hessian" else in_order)
    return lambda: program(*args)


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


def batched_jacobian(layers, x):
    slopes = []
    for layer in layers:
        x = np.tanh(x @ layer)
        slopes.append(1 - x * x)
    rows = slopes.pop()[:, :, None] * np.ascontiguousarray(layers[-1].T)
    spare, width = np.empty_like(rows), x.shape[1]
    for layer in layers[-2::-1]:
        rows *= slopes.pop()[:, None]
        np.matmul(rows.reshape(-1, width), layer.T, out=spare.reshape(-1, width))
        rows, spare = spare, rows
    return rows


BY_HAND = {
    "add": add,
    "matmul": matmul,
    "rnn": batched_rnn,
    "mlp_grad": batched_mlp_grad,
    "lstm_grad": batched_lstm_grad,
    "convnet_grad": batched_convnet_grad,
    "jacobian": batched_jacobian,
}


def with_numpy(case, args):
    return (lambda: BY_HAND[case](*args)) if case in BY_HAND else None
