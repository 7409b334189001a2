"""Reports what was inferred about the columns, in `read_as` and as warnings that name an option."""

from kmeansd.datasets.table import is_missing
from kmeansd.errors import quote, quote_names
from kmeansd.readers.inference.cells import ParsedColumn
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.datasets import Column, DeclaredType, ReadAs, ReadOptions

_MAX_INVALID_VALUE_WARNINGS = 10
_MAX_EXTRA_HEADER_ROWS = 2


def report_column_inference(
    columns: list[Column],
    parsed_columns: list[ParsedColumn],
    key_indices: list[int],
    options: ReadOptions,
    read_as: ReadAs,
    warnings: list[JobWarning],
) -> None:
    """Add to `read_as` and `warnings` what `options` left to inference in `parsed_columns`.

    `columns` describes them, and those at `key_indices` were found to be keys.
    """
    requested = options.column_types or {}
    inferred: dict[str, DeclaredType] = {}
    pairs = [(column.name, parsed) for column, parsed in zip(columns, parsed_columns, strict=True)]

    def add_warning(code: str, message: str, names: list[str], remedy: str) -> None:
        if names:
            detail = f"{message}: {quote_names(names)}. {remedy}"
            warnings.append(JobWarning(code=code, detail=detail))

    def add_type_warning(
        code: str, message: str, names: list[str], type_: DeclaredType | None
    ) -> None:
        names = [name for name in names if name not in requested]
        inferred.update(dict.fromkeys(names, type_) if type_ else {})
        add_warning(code, message, names, "Set 'column_types' to change that.")

    examples = (parsed.grouped_example for parsed in parsed_columns if parsed.grouped_example)
    if options.decimal is None and (example := next(examples, None)):
        detail = (
            f"Numbers such as {quote(example)} were read as having a thousands separator. Set "
            "'decimal' to change that."
        )
        warnings.append(JobWarning(code="thousands_grouped", detail=detail))

    markers = sorted({m for parsed in parsed_columns for m in parsed.markers if not is_missing(m)})
    read_as.missing_values = [*(options.missing_values or ()), *markers] or None
    remedy = "To keep them, make their columns text in 'column_types'."
    add_warning("markers_as_missing", "Among numbers, these were read as missing", markers, remedy)

    with_na = [name for name, parsed in pairs if parsed.markers_are_values]
    read_as.na_is_value = True if with_na else options.na_is_value
    if options.na_is_value is None and read_as.format in ("csv", "xlsx"):
        remedy = "If it means missing, send na_is_value=false."
        add_warning("na_as_value", "NA was read as a value in", with_na, remedy)

    keys = [columns[index].name for index in key_indices]
    add_type_warning("keys_detected", "These columns were read as row numbers or keys", keys, "id")
    codes = [name for name, parsed in pairs if parsed.has_codes]
    add_type_warning(
        "codes_as_text", "These columns mix numbers and codes, so they are text", codes, "text"
    )
    with_units = [name for name, parsed in pairs if parsed.unit]
    add_type_warning(
        "units_removed", "A unit was removed from the numbers in", with_units, "number"
    )
    dates = [name for name, parsed in pairs if parsed.date_like]
    message = "The numbers in these columns look like dates, so they are not default features"
    add_type_warning("numbers_as_dates", message, dates, "datetime")
    for name, parsed in pairs:
        if parsed.date_order:
            inferred[name] = "date_dmy" if parsed.date_order == "dmy" else "date_mdy"
    read_as.column_types = {**inferred, **requested} or None

    invalid_values = [(c.name, c.stray) for c in columns if c.stray and not c.id_like]
    for name, invalid in invalid_values[:_MAX_INVALID_VALUE_WARNINGS]:
        detail = (
            f"Column {quote(name)} is numeric, but has {quote(invalid.value)} in row "
            f"{invalid.row}. To use it as a feature, correct that value, or set 'missing_values' "
            "or 'column_types'."
        )
        if invalid.row <= _MAX_EXTRA_HEADER_ROWS and read_as.format in ("csv", "xlsx"):
            detail += " If that row is part of the header, set 'header_rows' or 'units_row'."
        warnings.append(JobWarning(code="stray_value", detail=detail))
