"""Programs with heaps, queues, recursion and lists, and their inputs."""

import heapq
import math
from collections import deque

import numpy as np

from benchmarks.workloads import Workload, by_name

SIDE = 12
TOWNS = SIDE * SIDE
ROADS = np.array(
    [
        [(row + down) % SIDE * SIDE + (column + right) % SIDE for down, right in steps]
        for steps in [((1, 0), (-1, 0), (0, 1), (0, -1))]
        for row, column in np.ndindex(SIDE, SIDE)
    ]
)
SERVERS = 4
ARRIVAL, DEPARTURE = 0, 1


def shortest_path(lengths, start):
    """Dijkstra's algorithm on a torus. Gives the distance to the furthest town."""
    best = [math.inf] * TOWNS
    best[start] = 0.0
    frontier = [(0.0, start)]
    while frontier:
        distance, town = heapq.heappop(frontier)
        if distance > best[town]:
            continue
        for k in range(4):
            neighbour, further = ROADS[town, k], distance + lengths[town, k]
            if further < best[neighbour]:
                best[neighbour] = further
                heapq.heappush(frontier, (further, neighbour))
    return max(best)


def event_queue(gaps, services):
    """The mean wait in one line before several servers."""
    events, line = [(gaps[0], ARRIVAL, 0)], deque()
    idle, waited = SERVERS, 0.0
    while events:
        now, kind, customer = heapq.heappop(events)
        if kind == ARRIVAL:
            line.append((now, customer))
            if customer + 1 < len(gaps):
                heapq.heappush(events, (now + gaps[customer + 1], ARRIVAL, customer + 1))
        else:
            idle += 1
        if idle and line:
            arrived, customer = line.popleft()
            idle, waited = idle - 1, waited + (now - arrived)
            heapq.heappush(events, (now + services[customer], DEPARTURE, customer))
    return waited / len(gaps)


def ringing(x, rate, frequency):
    return math.exp(-rate * x) * math.cos(frequency * x)


def refine(rate, frequency, a, b, fa, fm, fb, whole, tolerance):
    m = (a + b) / 2
    fl, fr = ringing((a + m) / 2, rate, frequency), ringing((m + b) / 2, rate, frequency)
    left, right = (m - a) / 6 * (fa + 4 * fl + fm), (b - m) / 6 * (fm + 4 * fr + fb)
    if abs(left + right - whole) <= 15 * tolerance:
        return left + right + (left + right - whole) / 15
    left = refine(rate, frequency, a, m, fa, fl, fm, left, tolerance / 2)
    return left + refine(rate, frequency, m, b, fm, fr, fb, right, tolerance / 2)


def simpson(rate, frequency):
    """The integral of `ringing` from 0 to 2, by adaptive Simpson."""
    fa, fm = ringing(0.0, rate, frequency), ringing(1.0, rate, frequency)
    fb = ringing(2.0, rate, frequency)
    return refine(rate, frequency, 0.0, 2.0, fa, fm, fb, (fa + 4 * fm + fb) / 3, 1e-8)


def edit_distance(a, b):
    above = list(range(len(b) + 1))
    for i in range(len(a)):
        row = [i + 1]
        for j in range(len(b)):
            row.append(min(above[j + 1] + 1, row[j] + 1, above[j] + (a[i] != b[j])))
        above = row
    return above[-1]


def maps(rng, n):
    return rng.uniform(1, 10, (n, TOWNS, 4)), rng.integers(0, TOWNS, n)


def customers(rng, n):
    return rng.exponential(1, (n, 200)), rng.exponential(0.9 * SERVERS, (n, 200))


def dampers(rng, n):
    return rng.uniform(0.5, 5, n), rng.uniform(1, 12, n)


def words(rng, n):
    return rng.integers(0, 4, (n, 48)), rng.integers(0, 4, (n, 48))


EVERYDAY = by_name(
    Workload("shortest_path", shortest_path, maps, 2**13),
    Workload("event_queue", event_queue, customers, 2**13),
    Workload("simpson", simpson, dampers, 2**13),
    Workload("edit_distance", edit_distance, words, 2**14),
)
