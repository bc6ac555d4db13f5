import pytest

from tests.support.model import Model


@pytest.fixture
def model():
    with Model() as model:
        yield model
