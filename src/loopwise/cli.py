"""The `loopwise` command."""
