"""Machine code for this computer, run on SIMD lanes and all cores."""

from loopwise.backends.native.executable import Executable, Loaded

__all__ = ["Executable", "Loaded"]
