"""`python -m workers`. The `kmeansd` command starts this."""

import sys

from kmeansd.system import freeze_gc_after
from workers.process_context import get_process_context

# First, so that the kernels load while this process imports its own modules.
get_process_context()

with freeze_gc_after():
    from kmeansd.logs import configure_logging
    from kmeansd.settings import load_settings
    from workers.supervisor import run_worker

    settings = load_settings()
    configure_logging(settings)
sys.exit(run_worker(settings))
