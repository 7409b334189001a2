"""The versions of the model format, and the migration of older documents."""

from typing import Any, Final

FORMAT_VERSION: Final = 2
READABLE_VERSIONS: Final = (1, FORMAT_VERSION)

_FORMAT_1_MISSING_MARKERS = {"", "na", "n/a", "#n/a", "<na>", "null", "nan"}


def migrate_model(document: Any) -> Any:
    """Return the unvalidated `document` in the current format, with the same predictions.

    The keys that format 2 adds are optional, and their defaults give the behavior of format 1.
    """
    if not isinstance(document, dict) or document.get("format_version") != 1:
        return document
    migrated = document | {"format_version": FORMAT_VERSION}
    if isinstance(categories := document.get("categories"), dict):
        migrated["categories"] = {
            column: _replace_missing_marker(names) for column, names in categories.items()
        }
    return migrated


def _replace_missing_marker(categories: Any) -> Any:
    """A category such as `NA` is the missing value in format 1, and a value in format 2."""
    if not isinstance(categories, list) or None in categories:
        return categories
    for index, name in enumerate(categories):
        if isinstance(name, str) and name.strip().lower() in _FORMAT_1_MISSING_MARKERS:
            return [*categories[:index], None, *categories[index + 1 :]]
    return categories
