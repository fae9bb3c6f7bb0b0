"""The nodes that route tokens, and those that take them in. The engines give them their meaning."""

from loopwise.graph.operations.registry import declare

declare("Placeholder PlaceholderV2", "-> dtype")
declare("Switch", "T bool -> T T")
declare("Merge", "N*T -> T int32")
declare("Enter Exit NextIteration", "T -> T")
declare("LoopCond", "bool -> bool")
declare("ControlTrigger", "->")
