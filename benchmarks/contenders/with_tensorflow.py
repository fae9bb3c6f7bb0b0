"""TensorFlow, in a `tf.function` with and without XLA.

Loops whose trips depend on the example are batched by hand, under masks. The rest use
`tf.vectorized_map`, with their fixed loops unrolled.
"""

from functools import partial
from types import SimpleNamespace

import tensorflow as tf

from benchmarks.contenders import functional
from benchmarks.programs import GATES, LAYERS, add


def masked_loop(test, body, state, **options):
    def step(*state):
        running = test(*state)
        return [tf.where(running, *pair) for pair in zip(body(*state), state, strict=True)]

    return tf.while_loop(lambda *state: tf.reduce_any(test(*state)), step, list(state), **options)


def on_scalars(program, *args, **options):
    def loop(test, body, state):
        return masked_loop(test, body, [tf.zeros_like(args[0]) + x for x in state], **options)

    xp = SimpleNamespace(
        loop=loop,
        sincos=lambda x: (tf.sin(x), tf.cos(x)),
        minimum=lambda a, b: tf.minimum(tf.convert_to_tensor(a, b.dtype), b),
        maximum=lambda a, b: tf.maximum(tf.constant(a, b.dtype), b),
        sqrt=tf.sqrt,
        where=tf.where,
    )
    return program(xp, *args)


def kalman(noise, tracks):
    def step(state, z):
        return functional.kalman_step(noise, state, tf.unstack(z))

    start = tuple(tf.zeros_like(noise) + x for x in functional.KALMAN_START)
    return tf.stack(tf.foldl(step, tf.transpose(tracks, (1, 2, 0)), start)[:4], axis=1)


def recurrence(steps, a):
    def body(x):
        return [functional.recurrence_step(a, x)]

    start = [tf.constant(0.1, tf.float64)]
    return tf.while_loop(lambda _: True, body, start, maximum_iterations=steps)[0]


def until_lengths(cell, parts, sequences, lengths):
    """Run `cell` on a state of `parts` arrays, and return the first of them."""

    def body(t, state):
        pairs = zip(cell(state, tf.gather(sequences, t, axis=1)), state, strict=True)
        return t + 1, [tf.where(t < lengths[:, None], *pair) for pair in pairs]

    start = tf.zeros((), lengths.dtype), [tf.zeros((lengths.shape[0], 128))] * parts
    longest = tf.reduce_max(lengths)
    return tf.while_loop(lambda t, _: t < longest, body, start)[1][0]


def rnn(weights, *batch):
    return until_lengths(lambda h, x: [tf.tanh(tf.concat([x, *h], 1) @ weights)], 1, *batch)


def lstm_cell(weights, state, x):
    h, c = state
    i, f, g, o = tf.split(tf.concat([x, h], 1) @ weights, 4, axis=1)
    c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
    return tf.sigmoid(o) * tf.tanh(c), c


def lstm_loss(weights, sequence):
    state = (tf.zeros((1, weights.shape[1] // 4)),) * 2
    for x in tf.split(sequence, sequence.shape[0]):
        state = lstm_cell(weights, state, x)
    return tf.reduce_sum(tf.square(state[0]))


def times(x, matrix):
    return (x[None] @ matrix)[0]


def mlp_loss(weights, x):
    return tf.reduce_sum(tf.square(tf.tanh(tf.tanh(x[None] @ weights[0]) @ weights[1])))


def convnet_loss(weights, image, label):
    features = image[None]
    for kernel in weights[:2]:
        features = tf.nn.conv2d(features, tf.transpose(kernel, (1, 2, 0, 3)), 1, "VALID")
        features = tf.nn.relu(tf.nn.max_pool2d(features, 2, 2, "VALID"))
    logits = times(tf.reshape(features, [-1]), weights[2])
    return tf.reduce_logsumexp(logits) - tf.reduce_sum(logits * tf.one_hot(label, logits.shape[0]))


def deep_net(x):
    for layer in LAYERS:
        x = tf.tanh(times(x, layer))
    return x


def derivative(fn, argnum, method):
    def derived(*args):
        with tf.GradientTape() as tape:
            tape.watch(args[argnum])
            result = fn(*args)
        return method(tape, result, args[argnum])

    return derived


def grad(fn, argnum=0):
    return derivative(fn, argnum, tf.GradientTape.gradient)


def jacobian(fn, argnum):
    """`GradientTape.jacobian` vectorizes its rows as `tf.vectorized_map` does."""
    return derivative(fn, argnum, tf.GradientTape.jacobian)


BATCHED = {
    "kepler": partial(on_scalars, functional.kepler),
    "mandelbrot": partial(on_scalars, functional.mandelbrot),
    "van_der_pol": partial(on_scalars, functional.van_der_pol),
    "kalman": kalman,
    "kepler_grad": grad(
        partial(on_scalars, functional.kepler, maximum_iterations=functional.KEPLER_TRIPS), slice(2)
    ),
    "lstm": partial(until_lengths, partial(lstm_cell, GATES), 2),
    "rnn": rnn,
    "lstm_hessian": jacobian(grad(lstm_loss, 1), 1),
}
PER_EXAMPLE = {
    "per_example_grad": grad(mlp_loss),
    "batch_jacobian": jacobian(deep_net, 0),
    "add": add,
    "matmul": lambda weights, x: times(x, weights),
    "lstm_grad": grad(lstm_loss),
    "convnet_grad": grad(convnet_loss),
}


def forms(workload, args):
    def mapped(*inputs):
        shared, one = workload.in_axes.count(None), PER_EXAMPLE[workload.name]
        return tf.vectorized_map(lambda example: one(*inputs[:shared], *example), inputs[shared:])

    def call(program, inputs, xla):
        compiled = tf.function(program, autograph=False, jit_compile=xla)
        return partial(compiled, *inputs)

    inputs = tf.nest.map_structure(tf.constant, args)
    if workload.name.startswith("recurrence"):
        # Without XLA every trip goes through the graph executor, and a million take many seconds.
        program = partial(recurrence, workload.size)
        return {"XLA": call(grad(program) if workload.derivative else program, inputs[:1], True)}
    program = BATCHED.get(workload.name, mapped)
    return {"XLA": call(program, inputs, True), "no XLA": call(program, inputs, False)}
