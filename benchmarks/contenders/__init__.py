"""The contenders, each in the module `with_NAME`. The peers get their inputs converted untimed."""

from typing import NamedTuple


class Contender(NamedTuple):
    title: str
    package: str


CONTENDERS = {
    "loopwise": Contender("loopwise", "loopwise"),
    "jax": Contender("JAX", "jax"),
    "numba": Contender("Numba", "numba"),
    "drjit": Contender("Dr.Jit", "drjit"),
    "tensorflow": Contender("TensorFlow", "tensorflow"),
    "jax_solvers": Contender("JAX's solvers", "diffrax"),
    "heyoka": Contender("heyoka", "heyoka"),
    "python": Contender("Plain Python", "numpy"),
    "for_loop": Contender("`for_loop`", "loopwise"),
    "numpy": Contender("NumPy by hand", "numpy"),
}
PEERS = ("jax", "numba", "drjit", "tensorflow")
