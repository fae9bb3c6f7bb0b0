"""Programs from engineering and applied statistics, in the styles their authors use."""

import math
from dataclasses import dataclass, field

import numpy as np
import numpy.linalg as la
import scipy.special as sp
from scipy.special import expit, gammaln

# Actuarial science: the premium and reserves of an endowment under Makeham's law.

MAKEHAM = (0.00022, 2.7e-6, 1.124)
AGES = np.arange(0, 111)


def life_table(loading):
    A, B, c = MAKEHAM
    qx = 1 - np.exp(-loading * (A + B * c**AGES * (c - 1) / math.log(c)))
    qx[-1] = 1.0
    lx = 100000 * np.concatenate(([1.0], np.cumprod(1 - qx)[:-1]))
    return qx, lx


def endowment(age, term, interest, smoker):
    if age + term > AGES[-1]:
        raise ValueError(f"the policy runs past age {AGES[-1]}")
    qx, lx = life_table(1.8 if smoker else 1.0)
    v = 1 / (1 + interest)
    Dx = lx * v**AGES
    Nx = Dx[::-1].cumsum()[::-1]
    Cx = v * Dx * qx
    annuity = (Nx[age] - Nx[age + term]) / Dx[age]
    assurance = (Cx[age : age + term].sum() + Dx[age + term]) / Dx[age]
    premium = assurance / annuity
    reserves = [0.0] * 41
    reserves[term] = 1.0
    for t in reversed(range(term)):
        q = qx[age + t]
        reserves[t] = v * (q + (1 - q) * reserves[t + 1]) - premium
    expectancy = 0.5 + sum(lx[x] / lx[age] for x in range(age + 1, len(lx)))
    return round(1000 * premium, 2), np.array(reserves), expectancy


# Signal processing: a Butterworth filter as a cascade of biquads, run in both directions.


class Biquad:
    def __init__(self, cutoff, q):
        w = 2 * np.pi * cutoff
        alpha = np.sin(w) / (2 * q)
        self.b = np.array([0.5, 1, 0.5]) * (1 - np.cos(w)) / (1 + alpha)
        self.a = np.r_[1 + alpha, -2 * np.cos(w), 1 - alpha] / (1 + alpha)
        self.reset()

    def reset(self):
        self.z1 = self.z2 = 0

    def __call__(self, x):
        y = self.b[0] * x + self.z1
        self.z1 = self.b[1] * x - self.a[1] * y + self.z2
        self.z2 = self.b[2] * x - self.a[2] * y
        return y

    def response(self, f):
        z = np.exp(2j * np.pi * f)
        return np.polyval(self.b, z) / np.polyval(self.a, z)


def zero_phase_lowpass(signal, cutoff, order=4):
    sections = []
    for k in range(order // 2):
        sections.append(Biquad(cutoff, 0.5 / math.cos(math.pi * (2 * k + 1) / (2 * order))))
    out = signal.astype(float)
    for view in (out, out[::-1]):
        for n, sample in enumerate(view):
            for section in sections:
                sample = section(sample)
            view[n] = sample
        for section in sections:
            section.reset()
    gain = np.prod([s.response(0.25) for s in sections])
    crossings = np.count_nonzero(np.diff(np.signbit(out)))
    return out * np.hanning(len(out)), 20 * np.log10(abs(gain)), crossings


# Control: a discrete LQR for an inverted pendulum, and its response with a saturating motor.


def discretize(A, B, dt):
    n, m = B.shape
    M = np.block([[A, B], [np.zeros((m, n + m))]]) * dt
    E = sum(la.matrix_power(M, k) / math.factorial(k) for k in range(6))
    return E[:n, :n], E[:n, n:]


def dlqr(A, B, Q, R):
    P = Q
    for _ in range(500):
        K = la.inv(R + B.T @ P @ B) @ B.T @ P @ A
        P, previous = Q + A.T @ P @ (A - B @ K), P
        if np.allclose(P, previous, rtol=1e-7):
            return K
    raise RuntimeError("the Riccati iteration did not converge")


def balance(length, effort, tilt):
    A = np.array([[0, 1], [9.81 / length, -0.1]])
    B = np.array([0, 1 / length**2])[:, np.newaxis]
    Ad, Bd = discretize(A, B, 0.05)
    K = dlqr(Ad, Bd, np.diag([10.0, 1.0]), np.atleast_2d(effort))
    x = np.array([[tilt], [0.0]])
    settled, energy = None, 0
    for step in range(120):
        u = np.clip(-K @ x, -6, 6)
        energy += u.item() ** 2
        x = Ad @ x + Bd @ u
        if la.norm(x) > 0.01:
            settled = None
        elif settled is None:
            settled = step
    return K.ravel(), energy, -1 if settled is None else settled


# Photovoltaics: the single-diode model and its maximum power point.


@dataclass
class Module:
    photocurrent: float = 9.2
    saturation: float = 2e-10
    series: float = 0.32
    shunt: float = 380.0
    thermal: float = 1.6

    def at(self, irradiance, celsius):
        ratio = (celsius + 273.15) / 298.15
        return Module(
            photocurrent=irradiance / 1000 * (self.photocurrent + 0.004 * (celsius - 25)),
            saturation=self.saturation * ratio**3 * math.exp(43.6 * (1 - 1 / ratio)),
            thermal=self.thermal * ratio,
        )

    @property
    def open_circuit(self):
        return self.thermal * math.log1p(self.photocurrent / self.saturation)

    def current(self, volts):
        amps = self.photocurrent
        while True:
            junction = volts + amps * self.series
            diode = self.saturation * math.expm1(junction / self.thermal)
            error = self.photocurrent - diode - junction / self.shunt - amps
            if math.fabs(error) < 1e-10:
                return amps
            amps += error / (1 + self.series * (diode / self.thermal + 1 / self.shunt))


def maximum_power(irradiance, celsius, module=Module()):
    if irradiance <= 0:
        return {"volts": 0, "watts": 0}
    cell = module.at(irradiance, celsius)
    power = lambda v: v * cell.current(v)
    a, b, golden = 0, cell.open_circuit, (5**0.5 - 1) / 2
    while b - a > 1e-3:
        c, d = b - golden * (b - a), a + golden * (b - a)
        a, b = (a, d) if power(c) > power(d) else (c, b)
    return {"volts": a, "watts": power(a)}


# Queueing: a call centre with impatient callers, simulated and by Erlang's formula.


@dataclass
class Statistics:
    served: int = 0
    abandoned: int = 0
    waits: list = field(default_factory=lambda: [0.0, 0.0])

    def record(self, wait):
        self.served += 1
        self.waits[0] += wait
        self.waits[1] = max(self.waits[1], wait)


def erlang_c(servers, load):
    if load >= servers:
        return 1.0
    terms = [np.exp(k * np.log(load) - gammaln(k + 1)) for k in range(7)]
    tail = terms[servers] * servers / (servers - load)
    return tail / (tail + sum(terms[:servers]))


def call_centre(gaps, durations, servers, patience=3.0):
    free_at = np.where(np.arange(6) < servers, 0.0, float("inf"))
    stats = Statistics()
    for arrival, duration in zip(np.add.accumulate(gaps), durations):
        agent = int(np.argmin(free_at))
        wait = max(free_at[agent] - arrival, 0)
        if wait > patience:
            stats.abandoned += 1
            continue
        stats.record(wait)
        free_at[agent] = arrival + wait + duration
    return stats, erlang_c(servers, durations.mean() / gaps.mean())


# Statistics: logistic regression by reweighted least squares, with missing data.


def standardize(x):
    x = np.where(np.isnan(x), np.nanmedian(x, axis=0), x)
    low, high = np.percentile(x, [5, 95], axis=0)
    x = x.clip(low, high)
    return (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)


def logistic_regression(x, y, ridge=0.1):
    X = np.column_stack((np.ones(len(y)), standardize(x)))
    n, p = X.shape
    beta = np.zeros(p)
    deviance, converged = np.inf, False
    while not converged:
        mu = expit(X.dot(beta))
        information = (X.T * (mu * (1 - mu))).dot(X)
        information[np.diag_indices(p)] += ridge
        beta = beta + la.solve(information, X.T.dot(y - mu) - ridge * beta)
        previous, deviance = deviance, -2 * np.sum(sp.xlogy(y, mu) + sp.xlog1py(1 - y, -mu))
        converged = abs(previous - deviance) < 1e-8
    z = beta / np.sqrt(np.diag(la.inv(information)))
    ranks = mu.argsort().argsort() + 1
    positives = y.sum()
    auc = (ranks[y == 1].sum() - positives * (positives + 1) / 2.0) / (positives * (n - positives))
    return {"beta": beta, "p": sp.erfc(np.abs(z) / 2**0.5), "auc": auc, "aic": deviance + 2 * p}
