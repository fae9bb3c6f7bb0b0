"""The programs that are measured, each as plain Python for one example.

loopwise gets this source as it is. It is also what every contender's results are checked against.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MOTION = np.eye(4) + 0.1 * np.eye(4, k=2)
SENSOR = np.eye(2, 4)
GATES = 0.1 * np.random.default_rng(1).standard_normal((256, 512), np.float32)
LAYERS = 0.2 * np.random.default_rng(2).standard_normal((20, 32, 32), np.float32)


def kepler(mean, ecc):
    anomaly, step = math.pi, 1.0
    while abs(step) > 1e-12:
        step = (anomaly - ecc * np.sin(anomaly) - mean) / (1 - ecc * np.cos(anomaly))
        anomaly -= step
    return anomaly


def mandelbrot(a, b):
    x = y = 0.0
    count = 0
    while x * x + y * y <= 4 and count < 500:
        x, y = x * x - y * y + a, 2 * x * y + b
        count += 1
    return count


def van_der_pol(mu, x):
    """Adaptive Bogacki-Shampine steps; the step count varies widely with mu."""

    def force(x, v):
        return mu * (1 - x * x) * v - x

    t, h, v = 0.0, 0.01, 0.0
    while t < 10:
        h = min(h, 10 - t)
        a1 = force(x, v)
        v2 = v + 0.5 * h * a1
        a2 = force(x + 0.5 * h * v, v2)
        v3 = v + 0.75 * h * a2
        a3 = force(x + 0.75 * h * v2, v3)
        x4 = x + h * (2 / 9 * v + 1 / 3 * v2 + 4 / 9 * v3)
        v4 = v + h * (2 / 9 * a1 + 1 / 3 * a2 + 4 / 9 * a3)
        error_x = -5 / 72 * v + 1 / 12 * v2 + 1 / 9 * v3 - 1 / 8 * v4
        error_v = -5 / 72 * a1 + 1 / 12 * a2 + 1 / 9 * a3 - 1 / 8 * force(x4, v4)
        error = 1e5 * h * (abs(error_x) + abs(error_v))
        if error <= 1:
            t, x, v = t + h, x4, v4
        h *= max(0.2, min(4.0, 0.9 / np.sqrt(np.sqrt(error + 1e-12))))
    return x


def kalman(noise, track):
    x, cov = np.zeros(4), np.eye(4)
    for z in track:
        x = MOTION @ x
        cov = MOTION @ cov @ MOTION.T + 0.01 * np.eye(4)
        gain = np.linalg.solve(SENSOR @ cov @ SENSOR.T + noise * np.eye(2), SENSOR @ cov).T
        x = x + gain @ (z - SENSOR @ x)
        cov = cov - gain @ SENSOR @ cov
    return x


def recurrence(a, steps):
    """One long sequential loop: nothing to vectorize."""
    x = 0.1
    for _ in range(steps):
        x = x + 1e-3 * (a - x * x * x)
    return x


def lstm(sequence, length):
    h = c = np.zeros(128, np.float32)
    for t in range(length):
        i, f, g, o = np.split(np.concatenate([sequence[t], h]) @ GATES, 4)
        c = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
        h = np.tanh(c) / (1 + np.exp(-o))
    return h


def mlp_loss(weights, x):
    return np.sum(np.tanh(np.tanh(x @ weights[0]) @ weights[1]) ** 2)


def deep_net(x):
    for layer in LAYERS:
        x = np.tanh(x @ layer)
    return x


def add(bias, x):
    return x + bias


def matmul(weights, x):
    return x @ weights


def rnn(weights, sequence, length):
    h = np.zeros(weights.shape[1], np.float32)
    for t in range(length):
        h = np.tanh(np.concatenate([sequence[t], h]) @ weights)
    return h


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
