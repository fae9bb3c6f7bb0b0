"""The everyday programs for Numba, which has no `deque` and must see every function it calls."""

import heapq
from functools import partial

import numba
import numpy as np

from benchmarks import everyday
from benchmarks.everyday import ARRIVAL, DEPARTURE, SERVERS

njit = partial(numba.njit, error_model="numpy")
ringing = njit(everyday.ringing)


def event_queue(gaps, services):
    events, line = [(gaps[0], ARRIVAL, 0)], np.empty(len(gaps))
    idle, waited, served = SERVERS, 0.0, 0
    arrived = 0
    while events:
        now, kind, customer = heapq.heappop(events)
        if kind == ARRIVAL:
            line[arrived] = now
            arrived += 1
            if customer + 1 < len(gaps):
                heapq.heappush(events, (now + gaps[customer + 1], ARRIVAL, customer + 1))
        else:
            idle += 1
        if idle and served < arrived:
            idle, waited = idle - 1, waited + (now - line[served])
            heapq.heappush(events, (now + services[served], DEPARTURE, served))
            served += 1
    return waited / len(gaps)


@njit
def refine(rate, frequency, a, b, fa, fm, fb, whole, tolerance):
    m = (a + b) / 2
    fl, fr = ringing((a + m) / 2, rate, frequency), ringing((m + b) / 2, rate, frequency)
    left, right = (m - a) / 6 * (fa + 4 * fl + fm), (b - m) / 6 * (fm + 4 * fr + fb)
    if abs(left + right - whole) <= 15 * tolerance:
        return left + right + (left + right - whole) / 15
    left = refine(rate, frequency, a, m, fa, fl, fm, left, tolerance / 2)
    return left + refine(rate, frequency, m, b, fm, fr, fb, right, tolerance / 2)


def simpson(rate, frequency):
    fa, fm = ringing(0.0, rate, frequency), ringing(1.0, rate, frequency)
    fb = ringing(2.0, rate, frequency)
    return refine(rate, frequency, 0.0, 2.0, fa, fm, fb, (fa + 4 * fm + fb) / 3, 1e-8)


def edit_distance(a, b):
    """Two rows that are made once, and swapped."""
    above, row = np.arange(len(b) + 1), np.empty(len(b) + 1, np.int64)
    for i in range(len(a)):
        row[0] = last = i + 1
        for j in range(len(b)):
            row[j + 1] = last = min(above[j + 1] + 1, above[j] + (a[i] != b[j]), last + 1)
        above, row = row, above
    return above[-1]


PROGRAMS = {
    "shortest_path": (everyday.shortest_path, (), np.float64),
    "event_queue": (event_queue, (), np.float64),
    "simpson": (simpson, (), np.float64),
    "edit_distance": (edit_distance, (), np.int64),
}
