"""From a call to running code: dispatch, the list of passes, and the caches."""
