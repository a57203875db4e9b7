import pytest

from tests.compatibility.machine import example_machine
from tests.compatibility.release import all_releases


@pytest.fixture(params=all_releases(), ids=lambda release: release.version)
def release(request):
    return request.param


@pytest.fixture
def machine():
    with example_machine() as machine:
        yield machine


@pytest.fixture
def upgraded(release, machine):
    """This build's daemon, started on all that the release stored."""
    release.restore()
    return machine.start()


@pytest.fixture
def recorded_python(release):
    if reason := release.why_stacks_cannot_run():
        pytest.skip(reason)
