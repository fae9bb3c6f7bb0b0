"""The batching cases with `tf.vectorized_map` in `tf.function`. Fixed loops are unrolled."""

import tensorflow as tf


def times(x, matrix):
    return (x[None] @ matrix)[0]


def rnn(weights, sequence, length):
    def body(t, h):
        return t + 1, tf.tanh(times(tf.concat([tf.gather(sequence, t), h], 0), weights))

    start = tf.zeros((), length.dtype), tf.zeros(weights.shape[1])
    return tf.while_loop(lambda t, _: t < length, body, start)[1]


def mlp_loss(weights, x):
    return tf.reduce_sum(tf.square(tf.tanh(tf.tanh(x[None] @ weights[0]) @ weights[1])))


def lstm_loss(weights, sequence):
    h = c = tf.zeros((1, weights.shape[1] // 4))
    for x in tf.split(sequence, sequence.shape[0]):
        i, f, g, o = tf.split(tf.concat([x, h], 1) @ weights, 4, axis=1)
        c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
        h = tf.sigmoid(o) * tf.tanh(c)
    return tf.reduce_sum(tf.square(h))


def convnet_loss(weights, image, label):
    features = image[None]
    for kernel in weights[:2]:
        features = tf.nn.conv2d(features, tf.transpose(kernel, (1, 2, 0, 3)), 1, "VALID")
        features = tf.nn.relu(tf.nn.max_pool2d(features, 2, 2, "VALID"))
    logits = times(tf.reshape(features, [-1]), weights[2])
    return tf.reduce_logsumexp(logits) - tf.reduce_sum(logits * tf.one_hot(label, logits.shape[0]))


def deep_net(layers, x):
    for layer in tf.unstack(layers):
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


PER_EXAMPLE = {
    "add": lambda bias, x: x + bias,
    "matmul": lambda weights, x: times(x, weights),
    "rnn": rnn,
    "mlp_grad": grad(mlp_loss),
    "lstm_grad": grad(lstm_loss),
    "convnet_grad": grad(convnet_loss),
    "jacobian": jacobian(deep_net, 1),
}


def with_tensorflow(case, args):
    def mapped(weights, *batch):
        return tf.vectorized_map(lambda example: PER_EXAMPLE[case](weights, *example), batch)

    program = jacobian(grad(lstm_loss, 1), 1) if case == "lstm_hessian" else mapped
    program = tf.function(program, autograph=False)
    inputs = tf.nest.map_structure(tf.constant, args)
    return lambda: program(*inputs)
