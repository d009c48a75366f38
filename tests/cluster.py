"""A real Dask cluster of worker processes."""

import logging
from contextlib import contextmanager

from distributed import Client, LocalCluster


@contextmanager
def local_cluster(n_workers=2, **options):
    """Yield a client, which is not the default one."""
    options = {"threads_per_worker": 1, "silence_logs": logging.CRITICAL, **options}
    with (
        LocalCluster(n_workers=n_workers, dashboard_address="127.0.0.1:0", **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
