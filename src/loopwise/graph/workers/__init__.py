"""One graph on several devices (Yu et al., "Dynamic Control Flow in Large-Scale Machine Learning").

`placement` gives each node a device, and `partitioning` makes a graph for each device. `launching`
runs those as tasks of a Dask cluster, where each is a `participant` whose tokens go by `post`.
"""
