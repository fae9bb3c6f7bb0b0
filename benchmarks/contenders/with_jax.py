"""JAX, under `jit` and `vmap`."""

from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.contenders import functional
from benchmarks.programs import GATES, LAYERS, MOTION, SENSOR, add, matmul

jax.config.update("jax_enable_x64", True)


def loop(test, body, state):
    return lax.while_loop(lambda s: test(*s), lambda s: body(*s), tuple(map(jnp.float64, state)))


XP = SimpleNamespace(
    loop=loop,
    sincos=lambda x: (jnp.sin(x), jnp.cos(x)),
    **{name: getattr(jnp, name) for name in ("sqrt", "minimum", "maximum", "where")},
)


def kalman(noise, track):
    def step(state, z):
        x, cov = state
        x = MOTION @ x
        cov = MOTION @ cov @ MOTION.T + 0.01 * jnp.eye(4)
        gain = jnp.linalg.solve(SENSOR @ cov @ SENSOR.T + noise * jnp.eye(2), SENSOR @ cov).T
        return (x + gain @ (z - SENSOR @ x), cov - gain @ SENSOR @ cov), None

    return lax.scan(step, (jnp.zeros(4), jnp.eye(4)), track)[0][0]


def kalman_on_scalars(noise, track):
    def step(state, z):
        return functional.kalman_step(noise, state, z), None

    return jnp.stack(lax.scan(step, functional.KALMAN_START, track)[0][:4])


def recurrence(a, steps):
    return lax.fori_loop(0, steps, lambda _, x: functional.recurrence_step(a, x), 0.1)


def until_length(step, state, length):
    """A counter that all examples share makes `sequence[t]` a slice instead of a gather."""

    def body(t, state):
        return jax.tree.map(partial(jnp.where, t < length), step(t, state), state)

    return lax.fori_loop(0, lax.pmax(length, "examples"), body, state)


def rnn(weights, sequence, length):
    def step(t, h):
        return jnp.tanh(jnp.append(sequence[t], h) @ weights)

    return until_length(step, jnp.zeros(weights.shape[1], jnp.float32), length)


def lstm_cell(weights, state, x):
    h, c = state
    i, f, g, o = jnp.split(jnp.append(x, h) @ weights, 4)
    c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
    return jax.nn.sigmoid(o) * jnp.tanh(c), c


def lstm(sequence, length):
    start = (jnp.zeros(128, jnp.float32),) * 2
    return until_length(lambda t, state: lstm_cell(GATES, state, sequence[t]), start, length)[0]


def lstm_loss(weights, sequence):
    start = (jnp.zeros(weights.shape[1] // 4, jnp.float32),) * 2
    (h, _), _ = lax.scan(lambda state, x: (lstm_cell(weights, state, x), None), start, sequence)
    return jnp.sum(h**2)


def mlp_loss(weights, x):
    return jnp.sum(jnp.tanh(jnp.tanh(x @ weights[0]) @ weights[1]) ** 2)


def deep_net(x):
    for layer in LAYERS:
        x = jnp.tanh(x @ layer)
    return x


def convolve_and_pool(image, kernel):
    layout = "NHWC", "IHWO", "NHWC"
    features = lax.conv_general_dilated(image[None], kernel, (1, 1), "VALID", None, None, layout)[0]
    height, width, channels = features.shape
    return jax.nn.relu(features.reshape(height // 2, 2, width // 2, 2, channels).max(axis=(1, 3)))


def convnet_loss(weights, image, label):
    features = convolve_and_pool(convolve_and_pool(image, weights[0]), weights[1])
    return -jax.nn.log_softmax(features.reshape(-1) @ weights[2])[label]


PROGRAMS = {
    "kepler": {"": partial(functional.kepler, XP)},
    "mandelbrot": {"": partial(functional.mandelbrot, XP)},
    "van_der_pol": {"": partial(functional.van_der_pol, XP)},
    "kalman": {"matrices": kalman, "products written out": kalman_on_scalars},
    "recurrence": {"": recurrence},
    # JAX has no reverse mode through `while_loop`, and forward mode needs no tape.
    "kepler_grad": {"": jax.jacfwd(partial(functional.kepler, XP), argnums=(0, 1))},
    "recurrence_grad": {"": jax.jacfwd(recurrence)},
    "lstm": {"": lstm},
    "per_example_grad": {"": jax.grad(mlp_loss)},
    "batch_jacobian": {"": jax.jacrev(deep_net)},
    "add": {"": add},
    "matmul": {"": matmul},
    "rnn": {"": rnn},
    "lstm_grad": {"": jax.grad(lstm_loss)},
    "convnet_grad": {"": jax.grad(convnet_loss)},
    "lstm_hessian": {"": jax.hessian(lstm_loss, 1)},
}


def forms(workload, args, programs=PROGRAMS):
    inputs = jax.block_until_ready(jax.tree.map(jnp.asarray, args))

    def call(program):
        if workload.in_axes:
            program = jax.vmap(program, workload.in_axes, axis_name="examples")
        compiled = jax.jit(program)
        return lambda: jax.block_until_ready(compiled(*inputs))

    return {form: call(program) for form, program in programs[workload.name].items()}
