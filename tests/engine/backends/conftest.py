import pytest

from glowcfg.engine.backends.processor import Processor, supported_isas
from tests.engine.backends.harness import Graph


@pytest.fixture(scope="session", params=["avx512", "avx2", "generic"])
def processor(request):
    """Each instruction set. Three threads share work unevenly, which finds more than two do."""
    if request.param not in supported_isas():
        pytest.skip(f"this processor has no {request.param}")
    return Processor(request.param, threads=3)


@pytest.fixture
def graph():
    return Graph()
