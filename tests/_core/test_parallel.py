import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_info, threadpool_limits

from sktime_coherent._core.parallel import in_background, one_blas_thread


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def limited():
    with one_blas_thread():
        return blas_threads()


def test_any_thread_can_limit_blas_and_the_last_one_out_restores_it():
    before, entered, may_leave = blas_threads(), threading.Event(), threading.Event()

    def stay():
        with one_blas_thread():
            entered.set()
            may_leave.wait()

    def users_own():
        with threadpool_limits(2, "blas"):
            return blas_threads()

    with ThreadPoolExecutor(1) as other:
        assert limited() == other.submit(limited).result() == {1}
        assert other.submit(users_own).result() == {2}
        with one_blas_thread():
            stays = other.submit(stay)
            entered.wait()
        meanwhile = blas_threads()
        may_leave.set()
        stays.result()
    assert (meanwhile, blas_threads()) == ({1}, before)


@pytest.mark.parametrize("workers", [1, 2])
def test_background_work_is_done_once_and_raises_in_the_caller(workers):
    calls = []
    with in_background(lambda: calls.append(1) or len(calls), workers) as result:
        assert result() == result() == 1
    with pytest.raises(ZeroDivisionError), in_background(lambda: 1 / 0, workers) as result:
        result()
