import numpy as np

from tests.ir.building import names, translate
from tests.oracle import assert_same_error

TABLE = np.arange(50.0)


def test_counters_need_no_checks():
    def search(x):
        k = odd = 0
        total = 0.0
        while k < 50 and total < x:
            total += TABLE[k]
            if total % 2:
                odd += 1
            k += 1
        return k, odd

    checks = names(translate(search, np.float64(9)).function.body.walk()).count("check")
    assert checks <= 1  # TABLE's length is known only at run time.


def test_what_can_overflow_or_leave_its_array_is_still_checked():
    def from_anywhere(k):
        for _ in range(int(k % 1000)):
            k = int(k) + 1
        return k

    def one_too_far(x):
        k, row = 0, np.arange(20.0)
        while k <= 20:
            x, k = np.sqrt(x + row[k]), k + 1
            if x > 100:
                break
        return x

    assert "check" in names(translate(from_anywhere, 5).function.body.walk())
    assert_same_error(one_too_far, np.array([1e6, 1.0]))
