import pytest

from support.repository import Repository


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path / "pro ject")
