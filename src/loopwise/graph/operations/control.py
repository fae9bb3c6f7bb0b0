"""The nodes that route tokens, and those that take them in. The engines give them their meaning."""

from loopwise.graph.operations.registry import declare

declare("Placeholder PlaceholderV2", "-> dtype")
declare("Switch", "T bool -> output_false:T output_true:T")
declare("Merge", "N*T -> output:T value_index:int32")
declare("Enter Exit NextIteration", "T -> T")
declare("LoopCond", "bool -> bool")
declare("ControlTrigger", "->")
