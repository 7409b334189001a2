"""Reads a table into a value that tests can compare."""

from kmeansd.errors import InputError
from kmeansd.readers.dispatch import read_table
from kmeansd.settings import Settings

SETTINGS = Settings()


def read_or_get_error(content, options):
    try:
        description, parts = read_table(content, options, SETTINGS)
    except InputError as error:
        return error.detail
    return description, {name: bytes(part) for name, part in parts.items()}
