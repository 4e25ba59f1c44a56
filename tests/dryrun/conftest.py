import pytest

from support.checking import Checker


@pytest.fixture(scope="module")
def lasting_checker(_warm, tmp_path_factory):
    """For a compile that several tests share."""
    return Checker(*_warm, tmp_path_factory.mktemp("dry"), dry_runs=True)


@pytest.fixture
def checker(_warm, tmp_path):
    return Checker(*_warm, tmp_path, dry_runs=True)
