"""The batching cases in JAX, under `jit` and `vmap`."""

import jax
import jax.numpy as jnp
from batching_cases import add, matmul
from jax import lax


def rnn(weights, sequence, length):
    def body(state):
        t, h = state
        return t + 1, jnp.where(t < length, jnp.tanh(jnp.append(sequence[t], h) @ weights), h)

    # A counter that all examples share makes `sequence[t]` a slice instead of a gather.
    longest = lax.pmax(length, "examples")
    return lax.while_loop(lambda state: state[0] < longest, body, (0, jnp.zeros(weights.shape[1])))[
        1
    ]


def mlp_loss(weights, x):
    return jnp.sum(jnp.tanh(jnp.tanh(x @ weights[0]) @ weights[1]) ** 2)


def lstm_loss(weights, sequence):
    def step(state, x):
        h, c = state
        i, f, g, o = jnp.split(jnp.append(x, h) @ weights, 4)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

    zeros = jnp.zeros(weights.shape[1] // 4)
    return jnp.sum(lax.scan(step, (zeros, zeros), sequence)[0][0] ** 2)


def convolve_and_pool(image, kernel):
    layout = "NHWC", "IHWO", "NHWC"
    features = lax.conv_general_dilated(image[None], kernel, (1, 1), "VALID", None, None, layout)[0]
    height, width, channels = features.shape
    return jax.nn.relu(features.reshape(height // 2, 2, width // 2, 2, channels).max(axis=(1, 3)))


def convnet_loss(weights, image, label):
    features = convolve_and_pool(convolve_and_pool(image, weights[0]), weights[1])
    return -jax.nn.log_softmax(features.reshape(-1) @ weights[2])[label]


def deep_net(layers, x):
    for layer in layers:
        x = jnp.tanh(x @ layer)
    return x


PER_EXAMPLE = {
    "add": add,
    "matmul": matmul,
    "rnn": rnn,
    "mlp_grad": jax.grad(mlp_loss),
    "lstm_grad": jax.grad(lstm_loss),
    "convnet_grad": jax.grad(convnet_loss),
    "jacobian": jax.jacrev(deep_net, 1),
}


def with_jax(case, args):
    if case == "lstm_hessian":
        program = jax.hessian(lstm_loss, 1)
    else:
        axes = (None,) + (0,) * (len(args) - 1)
        program = jax.vmap(PER_EXAMPLE[case], in_axes=axes, axis_name="examples")
    program, inputs = jax.jit(program), jax.tree.map(jnp.asarray, args)
    return lambda: jax.block_until_ready(program(*inputs))
