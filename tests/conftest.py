import signal

from hypothesis import settings

from tests.support.clocks import clock  # noqa: F401  (a fixture)
from tests.support.commands import shell  # noqa: F401  (a fixture)
from tests.support.hosts import lab  # noqa: F401  (a fixture)

# A shell ignores SIGINT in its background jobs, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
