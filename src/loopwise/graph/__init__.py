"""Loops as Switch/Merge dataflow graphs: build, run, differentiate and exchange them."""
