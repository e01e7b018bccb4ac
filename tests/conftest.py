import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["MPLBACKEND"] = "agg"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, suppress_health_check=HealthCheck)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real imagery and labels, which belongs to other people and is not shipped."""
    folder = os.environ.get("LANDLOOM_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("LANDLOOM_TEST_DATA does not name the folder of real data")
    return Path(folder).resolve()


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and return its status and all that it printed."""
    from landloom.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def quick_retries():
    import dask

    with dask.config.set({"landloom.retry_wait": 0.001}):
        yield
