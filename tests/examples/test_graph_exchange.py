import numpy as np
import pytest

from examples.graph_exchange import distance, main


def test_the_loaded_graph_agrees_with_the_plain_loop(capsys):
    pytest.importorskip("google.protobuf")
    main()
    rows = np.loadtxt(capsys.readouterr().out.splitlines()[1:])
    assert len(rows) == 3
    for speed, degrees, metres, slope in rows:
        lower, best, higher = (distance(speed, np.radians(degrees + k)) for k in (-1, 0, 1))
        assert lower < best > higher
        assert metres == pytest.approx(best, abs=0.006)
        nudged = distance(speed + 1e-7, np.radians(degrees))
        assert slope == pytest.approx((nudged - best) / 1e-7, abs=0.001)
