import pytest

from tests.graph.lowering.engines import Dataflow, TensorFlow


@pytest.fixture(params=["dataflow", pytest.param("tensorflow", marks=pytest.mark.tensorflow)])
def engine(request, tmp_path):
    if request.param == "dataflow":
        return Dataflow()
    return TensorFlow(pytest.importorskip("tensorflow"), tmp_path / "graph.pb")
