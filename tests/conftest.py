import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real images, or a skip."""
    folder = os.environ.get("OODOMETER_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real images: set OODOMETER_DATA to their folder")
    return Path(folder).resolve()
