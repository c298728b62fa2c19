"""This file is also read under the agent's Python 3.8, which has neither numpy nor hypothesis."""

import os
import signal

import pytest


def pytest_configure(config):
    # Programs that tests start would inherit an ignored SIGINT, which is what `&` in a script gives.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if config.pluginmanager.has_plugin("hypothesispytest"):
        from hypothesis import HealthCheck, settings

        steady = {"derandomize": True, "database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
        settings.register_profile("steady", **steady)
        settings.load_profile("steady")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Files with slow tests go first, so that the quick ones fill the time in which a worker finishes its last."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(autouse=True)
def _probe_stays_on():
    """The trainer turns it off for its own process, and later tests' jobs would inherit that."""
    os.environ.pop("PADDLECREW_PROBE", None)


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    from paddlecrew_trainer.digits import write_digits

    folder = tmp_path_factory.mktemp("digits") / "mnist"
    write_digits(folder)
    return folder
