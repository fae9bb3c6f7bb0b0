"""From array ops to loops over scalars and buffers, with one example's meaning kept.

Small arrays become separate scalars, elementwise work is fused into its consumer, and an update
overwrites its operand whenever nothing else needs the old contents. Lanes do not appear here: the
emitter adds them to the lowered function.
"""

from loopwise.transforms.lower.program import Convention, lower

__all__ = ["Convention", "lower"]
