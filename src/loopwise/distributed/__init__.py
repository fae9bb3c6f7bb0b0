"""Running elsewhere: shards of a `pfor` on an executor, and `vmap` over Dask arrays.

`driver` is handed these two functions. Each imports its half of the package when first called.
"""

from typing import Any


def build(*code: Any) -> Any:
    from loopwise.distributed import job

    return job.build(*code)


def map_lazily(*call: Any) -> Any:
    from loopwise.distributed import dask_arrays

    return dask_arrays.map_lazily(*call)
