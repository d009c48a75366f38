import numpy as np
import pytest
from sklearn import config_context

from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.pools.sources import ArraySource


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6))
    return X, X @ rng.normal(size=6) + 0.3 * rng.normal(size=200)


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield request.param


class WatchedSource(ArraySource):
    """Stands for a file, and notes the most rows that were read at once."""

    in_memory = False
    largest_read = 0

    def read(self, where):
        rows = super().read(where)
        self.largest_read = max(self.largest_read, len(rows))
        return rows


@pytest.fixture
def watched():
    """A pool of several prediction batches, its source, and its values."""
    X = np.random.default_rng(0).standard_normal((20_000, 512), np.float32)
    source = WatchedSource(X)
    return Pool(source), source, X
