"""Importing this module loads all that a compute process needs, including the kernels.

The fork server imports it once, so that a killed compute process is replaced quickly.
"""

import logging
import sys
from importlib import import_module

from kmeansd.system import freeze_gc_after

# Celery imports these when a worker starts.
_CELERY_MODULES = (
    "celery.app.amqp",
    "celery.apps.worker",
    "celery.concurrency.solo",
    "celery.worker.autoscale",
    "celery.worker.components",
    "celery.worker.consumer",
    "celery.worker.strategy",
    "kombu.transport.redis",
)

with freeze_gc_after():
    from kmeansd.engine.warmup import warm_up
    from kmeansd.errors import SetupError
    from kmeansd.logs import configure_logging
    from kmeansd.settings import load_settings

    for name in ("workers.compute", "workers.compute_process", *_CELERY_MODULES):
        import_module(name)
    configure_logging(load_settings())
    log = logging.getLogger("kmeansd")
    try:
        warm_up(on_compile=lambda: log.info("Compiling kernels, once only."))
    except SetupError as error:
        log.error(error.detail)
        sys.exit(1)
