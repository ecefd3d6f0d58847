import pytest

from twostream.cluster import session


@pytest.fixture(scope="package")
def _session():
    with session.session():
        yield


@pytest.fixture
def embedded(_session):
    session.connect()
