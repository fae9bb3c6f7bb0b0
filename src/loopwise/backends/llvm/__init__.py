"""From a lowered function to LLVM IR text, for any number of lanes."""
