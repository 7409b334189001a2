"""Logging configuration: JSON lines, or human-readable lines on a terminal."""

import logging
import sys

import structlog
from structlog.typing import Processor

from kmeansd.settings import Settings


def configure_logging(settings: Settings) -> None:
    """Log at `settings.log_level`, with each record's `extra` and the bound context variables."""
    renderer: Processor = (
        structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[
                structlog.processors.TimeStamper("iso"),
                structlog.stdlib.add_log_level,
                structlog.stdlib.add_logger_name,
                structlog.contextvars.merge_contextvars,
                structlog.stdlib.ExtraAdder(),
                # Format tracebacks without local variables, which can hold keys and callers' data.
                structlog.processors.format_exc_info,
            ],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, renderer],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for package in ("kmeansd", "service"):
        logging.getLogger(package).setLevel(settings.log_level.upper())
