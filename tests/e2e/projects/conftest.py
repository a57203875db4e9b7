import pytest

from tests.support.projects import open_lab


@pytest.fixture(scope="module")
def lab():
    with open_lab() as lab:
        yield lab
