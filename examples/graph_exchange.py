"""Ship a loop as a TensorFlow GraphDef, then load it, batch it and differentiate it.

A ball is thrown through air, and stepped until it lands. The file has only nodes and edges, so
whoever loads it needs neither this source nor TensorFlow to find the angle that carries furthest.
"""

import tempfile
from pathlib import Path

import numpy as np

import loopwise as lw

GRAVITY, DRAG, STEP = 9.81, 0.02, 0.005


def distance(speed, angle):
    x, y, vx, vy = 0.0, 0.0, speed * np.cos(angle), speed * np.sin(angle)
    while y + STEP * vy >= 0:
        x, y = x + STEP * vx, y + STEP * vy
        slowing = 1 - STEP * DRAG * np.sqrt(vx * vx + vy * vy)
        vx, vy = vx * slowing, vy * slowing - STEP * GRAVITY
    return x - y * vx / vy  # The last step ends on the ground.


def export(path):
    lw.graph.from_function(distance, 30.0, 0.5).save(path)


def best_angle(graph, speed):
    """Try every degree at once, on SIMD lanes."""
    angles = np.radians(np.arange(1.0, 90.0))
    throw = graph.as_function(["speed", "angle"], ["output"])
    (distances,) = lw.vmap(throw, in_axes=(None, 0))(speed, angles)
    return angles[np.argmax(distances)]


def main():
    with tempfile.TemporaryDirectory() as folder:
        export(path := Path(folder, "throw.pb"))
        graph = lw.graph.load(path)
    (gain,) = graph.gradients("output", "speed")
    print("speed  best angle  distance  metres per m/s")
    for speed in 10.0, 20.0, 40.0:
        angle = best_angle(graph, speed)
        metres, slope = graph.run(["output", gain], {"speed": speed, "angle": angle})
        print(f"{speed:5.0f}{np.degrees(angle):12.0f}{metres:10.2f}{slope:16.3f}")


if __name__ == "__main__":
    main()
