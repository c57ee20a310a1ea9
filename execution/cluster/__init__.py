"""Runs on a Dask cluster.

The coordinator has a `Link` to each Dask worker, where an `agent` starts the same worker processes as on one machine.
The link asks, and the agent answers with what its runs have written. So only the coordinator writes to the store.
"""
