import signal

from hypothesis import settings

from asyncrl.backend.process import dedicate_process, preload_tensorflow
from tests.support.clocks import clock  # noqa: F401  (a fixture)
from tests.support.commands import shell  # noqa: F401  (a fixture)
from tests.support.hosts import lab  # noqa: F401  (a fixture)
from tests.support.slurm import slurm  # noqa: F401  (a fixture)

# A shell ignores SIGINT in its background jobs, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# As in asyncrl's own processes, which makes small networks and garbage collections much faster.
dedicate_process()


def pytest_collection(session):
    """This comes before any test module is imported. xdist's controller runs no tests."""
    if not session.config.pluginmanager.has_plugin("dsession"):
        preload_tensorflow()
