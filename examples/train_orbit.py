"""Train a PyTorch model whose middle is a NumPy loop: fit a planet's orbit to a star's velocities.

The model solves Kepler's equation at each time, by Newton's method, with as many steps as it takes.
"""

import argparse

import numpy as np
import torch

import loopwise as lw

TRUTH = {"eccentricity": 0.6, "periastron": 1.0, "amplitude": 2.0}


def true_anomaly(mean, ecc):
    anomaly, step = np.pi, 1.0
    while abs(step) > 1e-12:
        step = (anomaly - ecc * np.sin(anomaly) - mean) / (1 - ecc * np.cos(anomaly))
        anomaly -= step
    return np.arctan2(np.sqrt(1 - ecc**2) * np.sin(anomaly), np.cos(anomaly) - ecc)


true_anomalies = lw.to_torch(lw.vmap(true_anomaly, in_axes=(0, None)))


class Orbit(torch.nn.Module):
    def __init__(self, eccentricity, periastron, amplitude):
        super().__init__()
        self.logit = torch.nn.Parameter(torch.logit(torch.tensor(eccentricity)))
        self.periastron = torch.nn.Parameter(torch.tensor(periastron))
        self.amplitude = torch.nn.Parameter(torch.tensor(amplitude))

    @property
    def eccentricity(self):
        return torch.sigmoid(self.logit)

    def forward(self, phases):
        angles = true_anomalies(phases, self.eccentricity) + self.periastron
        return self.amplitude * (torch.cos(angles) + self.eccentricity * torch.cos(self.periastron))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    flags = parser.parse_args()

    torch.manual_seed(0)
    phases = 2 * torch.pi * torch.rand(2000, dtype=torch.float64)
    with torch.no_grad():
        velocities = Orbit(**TRUTH).double()(phases) + 0.1 * torch.randn_like(phases)

    model = Orbit(eccentricity=0.2, periastron=0.0, amplitude=1.0).double()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for step in range(flags.steps):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(phases), velocities)
        loss.backward()
        optimizer.step()
        if step % 50 == 0:
            print(f"step {step:3}: loss {loss.item():.4f}")
    for name, value in TRUTH.items():
        print(f"{name}: fitted {getattr(model, name).item():.3f}, true {value}")


if __name__ == "__main__":
    main()
