import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from skdiverse import GreedyEDSelector, KCenterSelector, KMeansSelector
from skdiverse._engine import blas
from skdiverse._engine.threads import parallel_map, threads

SELECTORS = [KCenterSelector, GreedyEDSelector, KMeansSelector]
X = np.random.default_rng(0).normal(size=(6000, 64)).astype(np.float32)


def blas_threads():
    return {
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    }


def picks(selector):
    return selector(40, random_state=0, n_jobs=2).fit(X).order_


def picks_and_blas_threads(selector):
    return picks(selector), blas_threads()


def test_thread_count_follows_the_users_limit_even_while_ours_is_held():
    with threadpool_limits(1), threads() as count:
        assert count == 1
    with threadpool_limits(2), threads() as first, ThreadPoolExecutor(1) as other:
        assert blas_threads() == {1}

        def ask():
            with threads() as second:
                return second

        assert other.submit(ask).result() == first


class PerThreadBlas(threading.local):
    """A limit as MKL keeps it."""

    num_threads = 2

    def get_num_threads(self):
        return self.num_threads

    def set_num_threads(self, count):
        self.num_threads = count


@pytest.mark.parametrize("per_thread", [False, True])
def test_overlapping_jobs_each_hold_blas_and_give_it_back(monkeypatch, per_thread):
    limits = blas_threads
    if per_thread:
        library = PerThreadBlas()
        libraries = {library: blas._is_per_thread(library)}
        monkeypatch.setattr(blas, "_libraries", lambda: libraries)
        limits = lambda: {library.num_threads}  # noqa: E731
    with threadpool_limits(2), ThreadPoolExecutor(1) as other:
        later = threads()
        with threads(2):
            assert list(parallel_map(lambda _: limits(), range(4))) == [{1}] * 4
            other.submit(later.__enter__).result()
        assert other.submit(limits).result() == {1}
        other.submit(later.__exit__, None, None, None).result()
        assert limits() == other.submit(limits).result() == {2}


def test_a_job_on_another_thread_holds_blas_too():
    def job():
        with threads():
            return blas_threads()

    with threadpool_limits(2), ThreadPoolExecutor(1) as other:
        assert job() == other.submit(job).result() == {1}
        with threadpool_limits(1):
            assert blas_threads() == {1}


def test_concurrent_fits_agree_and_leave_the_blas_limit_as_it_was():
    with threadpool_limits(2), ThreadPoolExecutor(4) as workers:
        found = list(workers.map(picks, SELECTORS * 3))
        assert blas_threads() == {2}
    assert_array_equal(found, [picks(selector) for selector in SELECTORS] * 3)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this platform")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_in_mid_fit_can_fit_and_has_the_users_limit():
    expected = [picks(selector) for selector in SELECTORS]
    with threadpool_limits(2), threads(), multiprocessing.get_context("fork").Pool(1) as child:
        found = child.map_async(picks_and_blas_threads, SELECTORS).get(120)
    assert_array_equal([order for order, _ in found], expected)
    assert [limits for _, limits in found] == [{2}] * 3


def test_ctrl_c_stops_a_pass_and_frees_blas(request):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    started = []
    with threadpool_limits(2):
        with pytest.raises(KeyboardInterrupt), threads(2):
            for _ in parallel_map(started.append, range(1000)):
                signal.raise_signal(signal.SIGINT)
        assert blas_threads() == {2}
    assert len(started) < 10


def test_a_job_keeps_its_threads_between_passes_and_leaves_none():
    before = threading.active_count()
    with threads(2):
        passes = [parallel_map(lambda _: threading.current_thread(), range(9)) for _ in range(5)]
        assert len({thread for found in passes for thread in found}) <= 2
        unfinished = parallel_map(abs, range(99))
        next(unfinished)
    assert list(unfinished) == list(range(1, 99))
    assert threading.active_count() == before


def test_a_second_process_compiles_nothing_and_loads_no_optional_package():
    script = """
import sys, numpy, skdiverse
assert not {"numba", "sklearn"} & set(sys.modules)
from numba.core import event
X = numpy.random.default_rng(0).normal(size=(6000, 64)).astype("float32")
with event.install_recorder("numba:run_pass") as compiled:
    for name in ("KCenterSelector", "GreedyEDSelector", "KMeansSelector"):
        getattr(skdiverse, name)(40, random_state=0).fit(X)
optional = {"annoy", "matplotlib", "torch", "dask", "h5py", "zarr", "flask", "PIL"}
print(len(compiled.buffer), *optional & set(sys.modules))
"""
    for selector in SELECTORS:
        picks(selector)
    assert subprocess.check_output([sys.executable, "-c", script], encoding="utf-8").split() == [
        "0"
    ]
