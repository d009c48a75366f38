"""A real Dask cluster of worker processes."""

import logging
from contextlib import contextmanager

import dask
from distributed import Client, LocalCluster

# Each process would otherwise sample its stack and clock up to a hundred times a second.
_QUIET = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}


@contextmanager
def local_cluster(n_workers=2, **options):
    """Yield a client, which is not the default one. Every port is one that was free."""
    options = {"threads_per_worker": 1, "silence_logs": logging.CRITICAL, **options}
    with (
        dask.config.set(_QUIET),
        LocalCluster(n_workers=n_workers, dashboard_address="127.0.0.1:0", **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
