import pytest

from tests.karpenter.check.world import World


@pytest.fixture
def world(aws):
    return World(aws)
