"""Programs from the life, earth and physical sciences, in the styles their authors use."""

import cmath
import math
from collections import namedtuple

import numpy as np
from numpy import exp, log, sqrt

# Epidemiology: an age-structured SEIR model with a lockdown that switches on and off.

CONTACTS = np.array([[7.0, 3.0, 0.5], [3.0, 6.0, 1.0], [0.5, 1.0, 2.5]])
POPULATION = np.array([2e5, 5e5, 1.5e5])
DISEASE = {"incubation": 5.2, "infectious": 6.0, "fatality": [1e-4, 3e-3, 6e-2]}


def seir_rates(y, beta, disease):
    S, E, Inf, _R = y
    force = beta * CONTACTS.dot(Inf / POPULATION)
    onset = E / disease["incubation"]
    removal = Inf / disease["infectious"]
    return np.vstack([-force * S, force * S - onset, onset - removal, removal])


def epidemic(beta, trigger):
    y = np.zeros((4, 3))
    y[0] = POPULATION
    y[2, 1] = 10
    y[0, 1] -= 10
    peak = {"day": 0, "cases": 0.0}
    locked, lockdowns = False, 0
    for day in range(1, 366):
        cases = y[2].sum()
        if cases > peak["cases"]:
            peak.update(day=day, cases=cases)
        if not locked and cases > trigger:
            locked = True
            lockdowns += 1
        elif locked and cases < trigger / 4:
            locked = False
        b = beta * (0.3 if locked else 1)
        y += seir_rates(y + 0.5 * seir_rates(y, b, DISEASE), b, DISEASE)
        if y[1:3].sum() < 0.5:
            break
    return dict(peak=peak, deaths=np.dot(y[3], DISEASE["fatality"]), lockdowns=lockdowns, end=day)


# Seismology: an STA/LTA trigger, refined with Maeda's AIC picker.


def sta_lta(trace, nsta, nlta):
    sta = np.cumsum(trace**2)
    lta = sta.copy()
    sta[nsta:] = sta[nsta:] - sta[:-nsta]
    sta /= nsta
    lta[nlta:] = lta[nlta:] - lta[:-nlta]
    lta /= nlta
    sta[: nlta - 1] = 0
    tiny = np.finfo(0.0).tiny
    lta[lta < tiny] = tiny
    return sta / lta


def aic_pick(window):
    n = len(window)
    aic = np.full(n, np.inf)
    for k in range(2, n - 2):
        aic[k] = k * np.log(np.var(window[:k])) + (n - k - 1) * np.log(np.var(window[k:]))
    return aic.argmin()


def pick_arrival(trace, threshold, rate=50.0):
    trace = trace - trace.mean()
    ratio = sta_lta(trace, int(0.1 * rate), int(0.8 * rate))
    above = np.where(ratio > threshold)[0]
    if len(above) == 0:
        return np.nan, 0.0
    start = min(max(above[0] - 15, 0), trace.size - 30)
    onset = start + aic_pick(trace[start : start + 30])
    return onset / rate, np.log10(np.abs(trace[onset:]).max())


# Chemical kinetics: Robertson's stiff system, by backward Euler with step control.


class Mechanism(object):  # noqa: UP004
    stoichiometry = np.array([[-1, 0, 1], [1, -1, -1], [0, 1, 0]])

    def __init__(self, temperature, prefactors=(0.04, 3e7, 1e4)):
        self.k = [a * exp(-800 * (1 / temperature - 1 / 300.0)) for a in prefactors]
        self.evaluations = 0

    def rhs(self, c):
        self.evaluations += 1
        k1, k2, k3 = self.k
        return np.dot(self.stoichiometry, [k1 * c[0], k2 * c[1] ** 2, k3 * c[1] * c[2]])

    def jac(self, c):
        k1, k2, k3 = self.k
        d = [[k1, 0, 0], [0, 2 * k2 * c[1], 0], [0, k3 * c[2], k3 * c[1]]]
        return self.stoichiometry @ np.asarray(d)


def react(temperature, t_end):
    mech = Mechanism(temperature)
    c, t, h = np.array([1.0, 0, 0]), 0, 1e-4
    while t < t_end:
        h = min(h, t_end - t)
        new = c.copy()
        for it in range(6):
            residual = new - c - h * mech.rhs(new)
            delta = np.linalg.solve(np.identity(3) - h * mech.jac(new), -residual)
            new += delta
            if np.all(abs(delta) < 1e-9):
                break
        else:
            h /= 2
            continue
        c, t = new, t + h
        if it < 3:
            h *= 1.5
    return c, mech.evaluations


# Bioinformatics: Smith-Waterman local alignment with a traceback.

BASES = "ACGT"
REFERENCE = [BASES.index(base) for base in "GATTACAGGCTTACCGATAGC"]
STOP, DIAGONAL, UP, LEFT = range(4)


def substitution(a, b):
    if a == b:
        return 2
    return -1 if (a, b) in [(0, 2), (2, 0), (1, 3), (3, 1)] else -2


def align(read, gap=-2):
    m, n = len(read), len(REFERENCE)
    H = np.zeros((m + 1, n + 1), dtype=int)
    moves = np.zeros_like(H, dtype="int8")
    for i in range(1, m + 1):
        for j in range(1, n + 1):
            diagonal = H[i - 1][j - 1] + substitution(read[i - 1], REFERENCE[j - 1])
            options = [0, diagonal, H[i - 1, j] + gap, H[i, j - 1] + gap]
            H[i, j] = max(options)
            moves[i, j] = options.index(H[i, j])
    i, j = np.unravel_index(np.argmax(H), H.shape)
    score, matches, length = H[i, j], 0, 0
    while moves[i, j] != STOP:
        move = moves[i, j]
        matches += move == DIAGONAL and read[i - 1] == REFERENCE[j - 1]
        if move in (DIAGONAL, UP):
            i -= 1
        if move in (DIAGONAL, LEFT):
            j -= 1
        length += 1
    gc = np.isin(read, [BASES.index("G"), BASES.index("C")]).mean()
    return score, j, float(matches) / max(length, 1), gc


# Optics: the reflectance of a stack of thin films, by transfer matrices.

Layer = namedtuple("Layer", "index thickness")
MIRROR = [Layer(2.35, 58.5), Layer(1.38, 99.6)] * 3 + [Layer(0.2 + 3.4j, 8.0)]


def admittance(n, cos_theta, polarization):
    if polarization == "s":
        return n * cos_theta
    elif polarization == "p":
        return n / cos_theta
    raise ValueError("unknown polarization %r" % polarization)  # noqa: UP031


def reflectance(wavelength, degrees, substrate=1.52):
    sin0 = math.sin(math.radians(degrees))

    def cosine(n):
        return cmath.sqrt(1 - (sin0 / n) ** 2)

    R = {}
    for pol in "sp":
        M = np.eye(2, dtype=complex)
        for n, d in MIRROR:
            phase = 2 * np.pi * n * d * cosine(n) / wavelength
            eta = admittance(n, cosine(n), pol)
            c, s = np.cos(phase), np.sin(phase)
            M = M.dot(np.array([[c, -1j * s / eta], [-1j * eta * s, c]]))
        B, C = M @ [1, admittance(substrate, cosine(substrate), pol)]
        eta0 = admittance(1.0, cosine(1.0), pol)
        r = (eta0 * B - C) / (eta0 * B + C)
        R[pol] = (r * r.conjugate()).real
    return R, sum(R.values()) / len(R), np.angle(r, deg=True)


# Thermodynamics: an isothermal flash, by Wilson's correlation and Rachford-Rice.

COMPONENTS = {
    "methane": dict(Tc=190.6, Pc=46.0, omega=0.011),
    "propane": dict(Tc=369.8, Pc=42.5, omega=0.152),
    "pentane": dict(Tc=469.7, Pc=33.7, omega=0.251),
    "decane": dict(Tc=617.7, Pc=21.1, omega=0.490),
}


def wilson(T, P, Tc, Pc, omega):
    return Pc / P * exp(5.373 * (1 + omega) * (1 - Tc / T))


def bisect(f, lo, hi, args=(), tol=1e-10):
    assert f(lo, *args) * f(hi, *args) < 0, "the root is not bracketed"
    while hi - lo > tol:
        mid = (lo + hi) / 2
        if np.sign(f(mid, *args)) == np.sign(f(lo, *args)):
            lo = mid
        else:
            hi = mid
    return mid


def flash(feed, T, P):
    z = feed / sum(feed)
    K = np.array([wilson(T, P, **c) for c in COMPONENTS.values()])
    if (z * K).sum() <= 1:
        return 0.0, z, np.zeros(len(z)), 0.0
    if (z / K).sum() <= 1:
        return 1.0, np.zeros(len(z)), z, 0.0
    V = bisect(lambda v, z, K: np.sum(z * (K - 1) / (1 + v * (K - 1))), 0, 1, args=(z, K))
    x = z / (1 + V * (K - 1))
    present = x[x > 1e-3]
    return V, x, K * x, -8.314 * np.sum(present * log(present))


# Monte Carlo: photons scattering through a slab, each batch with a generator of its own.


def henyey_greenstein(g, rng):
    if abs(g) < 1e-3:
        return rng.uniform(-1, 1)
    t = (1 - g * g) / (1 - g + 2 * g * rng.random())
    return (1 + g * g - t * t) / (2 * g)


def photon_transport(batch, albedo, g, depth=2.0, photons=25):
    rng = np.random.default_rng([2024, batch])
    tally = {"reflected": 0.0, "transmitted": 0.0}
    absorbed = np.zeros(8)
    for _ in range(photons):
        z, mu, weight = 0.0, 1.0, 1.0
        while True:
            z += mu * rng.exponential()
            if not 0 <= z < depth:
                tally["reflected" if z < 0 else "transmitted"] += weight
                break
            absorbed[int(z / depth * absorbed.size)] += weight * (1 - albedo)
            weight *= albedo
            if weight < 0.05:
                if rng.integers(10):
                    break
                weight *= 10
            cos_t = henyey_greenstein(g, rng)
            sines = sqrt(max(0.0, (1 - mu**2) * (1 - cos_t**2)))
            mu = mu * cos_t + sines * math.cos(2 * math.pi * rng.random())
    return {name: total / photons for name, total in tally.items()}, absorbed / photons
