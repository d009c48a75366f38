"""What the tests send to Dask's workers, which should not have to import the tests themselves."""

import os

from skdiverse._engine.picking import kcenter


def count_visits(block, state):
    visits = state[0] + 1
    return (visits,), (os.getpid(), visits.max(), block.take(slice(0, len(block))))


def refresh_or_die(fuse, *arguments):
    """The first worker to reach a later round, and so to hold state, dies on the spot."""
    if isinstance(arguments[-1], kcenter._Bounds):
        try:
            fuse.unlink()
            os._exit(1)
        except FileNotFoundError:
            pass
    return kcenter._refresh(*arguments)  # the workers' own, which is not patched
