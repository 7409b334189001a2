"""Selection and validation of a job's columns, using only the table's description."""

from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType

from kmeansd.errors import (
    FieldError,
    MissingValuesError,
    UnusableColumnError,
    quote,
    quote_names,
    suggest_name,
)
from kmeansd.preprocessing.column_names import AnyTableSpec as AnyTableSpec
from kmeansd.preprocessing.column_names import check_columns_exist, resolve_column_names
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.datasets import Column, TableDescription
from kmeansd.schemas.specs import IdColumn, TableSpec

_ESTIMATED_CATEGORY_COUNT = 10


def select_columns(
    spec: AnyTableSpec,
    table: TableDescription,
    reserved: Mapping[str, str] = MappingProxyType({}),
    model_columns: Collection[str] = (),
) -> tuple[AnyTableSpec, list[JobWarning]]:
    """Return `spec` with its column lists and table defaults resolved, and warnings.

    `reserved` maps other spec keys to the columns of `table` that they name, which cannot be
    features. A numeric column in `model_columns` is a default feature even if it resembles an id.
    """
    by_name = {column.name: column for column in table.columns}
    if spec.weights is not None:
        reserved = {**reserved, "weights": spec.weights}
    spec = resolve_column_names(spec, by_name, reserved)
    profiled, warnings = spec.profile_columns or [], list[JobWarning]()
    columns = spec.columns or _select_default_features(
        spec, table, reserved.values(), set(model_columns), warnings
    )
    id_column = select_id_column(spec.id_column, table, [*columns, *reserved.values()])
    spec = spec.model_copy(update={"columns": columns, "id_column": id_column})
    categorical = find_categorical_features(spec, table, [*columns, *profiled])
    for name in columns:
        _check_feature(by_name[name], name in categorical, spec)
    for name in profiled:
        if name not in categorical:
            _check_numeric_values(by_name[name])
    if spec.weights is not None:
        _check_weights(by_name[spec.weights], spec)
    scale = spec.scale or ("none" if categorical.isdisjoint(columns) else "standard")
    _check_transform(spec, categorical)
    # Both are unattended uses, in which one mistyped value would decide the result.
    outliers = spec.outliers or ("exclude" if spec.kind == "choose_k" or spec.model_ref else "keep")
    return spec.model_copy(update={"scale": scale, "outliers": outliers}), warnings


def select_id_column(requested: IdColumn, table: TableDescription, used: Sequence[str]) -> IdColumn:
    """Return `requested`, or if it is None, the id column of `table` unless that is in `used`."""
    if requested is None:
        return False if table.id_column is None or table.id_column in used else table.id_column
    if requested is not False:
        check_columns_exist({"/id_column": requested}, [column.name for column in table.columns])
    return requested


def find_categorical_features(
    spec: TableSpec, table: TableDescription, names: Sequence[str] | None = None
) -> set[str]:
    """Return the `names`, by default the features of `spec`, that are categorical in `table`."""
    names = (spec.columns or ()) if names is None else names
    return find_categorical_columns(names, table) | (
        set(spec.categorical_columns or ()) & set(names)
    )


def find_categorical_columns(names: Sequence[str], table: TableDescription) -> set[str]:
    """Return the `names` whose type in `table` is categorical."""
    return {column.name for column in table.columns if column.type in ("text", "boolean")} & set(
        names
    )


def estimate_feature_count(spec: TableSpec, table: TableDescription) -> int:
    """Estimate the feature count of `spec`; counting categories would take a pass over `table`."""
    categorical_count = len(find_categorical_features(spec, table))
    return len(spec.columns or ()) + (_ESTIMATED_CATEGORY_COUNT - 1) * categorical_count


def check_finite_values(column: Column, remedy: str) -> None:
    """Raise an error that ends with `remedy` if `column` has an invalid number or date."""
    if column.stray:
        raise UnusableColumnError(
            f"Column {quote(column.name)} has {quote(column.stray.value)} in row "
            f"{column.stray.row}, which is not a finite number. {remedy}"
        )
    check_dates(column)


def check_dates(column: Column) -> None:
    """Raise if `column` has dates that cannot be converted to days."""
    if column.type == "datetime" and (column.date_error or not column.has_numbers):
        raise UnusableColumnError(
            column.date_error
            or f"The dates in {quote(column.name)} are stored only as text. Upload the file again."
        )


def _select_default_features(
    spec: TableSpec,
    table: TableDescription,
    reserved: Collection[str],
    model_columns: Collection[str],
    warnings: list[JobWarning],
) -> list[str]:
    """Return the default features of `table`, and add the columns left out to `warnings`."""
    categorical = set(spec.categorical_columns or ())
    removed = {*(spec.exclude_columns or ()), *(spec.profile_columns or ())}
    unavailable = {spec.id_column, *reserved, *removed}
    features, left_out = [], []
    for column in table.columns:
        if column.name in unavailable:
            continue
        is_id = spec.id_column is None and column.name == table.id_column
        is_measurement = column.type == "number" and not (column.id_like or column.date_like)
        is_in_model = column.name in model_columns and column.type in ("number", "datetime")
        if column.name in categorical or is_in_model or (is_measurement and not is_id):
            features.append(column.name)
        elif not is_id:
            left_out.append(column.name)
    if not features and removed:
        raise UnusableColumnError(
            "'exclude_columns' and 'profile_columns' leave no column of numbers to cluster. "
            "Remove a name from them, or list the features in 'columns'."
        )
    if not features:
        names = quote_names(column.name for column in table.columns)
        raise UnusableColumnError(
            f"The table has no column of numbers to cluster: {names} contain text, dates, ids or "
            "row numbers. Check the dataset's 'read_as' and 'preview', or list the features in "
            "'columns'."
        )
    if left_out:
        detail = (
            f"Left out as text, dates, ids or row numbers: {quote_names(left_out, 50)}. To use "
            "them, list the features in 'columns'."
        )
        warnings.append(JobWarning(code="columns_left_out", detail=detail))
    return features


def _check_numeric_values(column: Column) -> None:
    check_finite_values(
        column,
        "Correct it, set the read option 'missing_values' or 'column_types', or list the column in "
        "'exclude_columns' or 'categorical_columns'.",
    )


def _check_feature(column: Column, is_categorical: bool, spec: TableSpec) -> None:
    name = quote(column.name)
    if is_categorical:
        if spec.metric == "cosine":
            raise UnusableColumnError(
                f"Column {name} is categorical, and a category has no magnitude for 'cosine' to "
                "normalize. Remove it from 'columns', or remove 'metric'."
            )
        return
    if column.type == "datetime" and spec.metric == "cosine" and spec.scale in (None, "none"):
        raise UnusableColumnError(
            f"Column {name} has dates, which have no natural zero for 'cosine' to measure a "
            "direction from. Set 'scale' to 'standard', or remove it from 'columns'."
        )
    _check_numeric_values(column)
    if column.missing and spec.missing == "error":
        raise MissingValuesError(
            f"Column {name} has missing values in {column.missing:,} rows. Fill them in, or set "
            "'missing' to 'partial', 'mean' or 'drop' if the rows are points."
        )


def _check_transform(spec: TableSpec, categorical: Collection[str]) -> None:
    numeric = dict.fromkeys(name for name in spec.columns or () if name not in categorical)
    if isinstance(spec.transform, str):
        if spec.transform == "none" or numeric:
            return
        detail = "'transform' applies to numeric features, and there are none. Remove it."
    elif unknown := [name for name in spec.transform if name not in numeric]:
        detail = f"'transform' names {quote(unknown[0])}, which is not a numeric feature. "
        detail += suggest_name(unknown[0], numeric) if numeric else "Remove it."
    else:
        return
    raise UnusableColumnError(detail, [FieldError("/transform", detail)])


def _check_weights(column: Column, spec: TableSpec) -> None:
    name = quote(column.name)
    if column.type != "number":
        raise UnusableColumnError(f"Weights must be numeric, but {name} is of type {column.type}.")
    check_finite_values(column, "Correct it.")
    if column.missing and spec.missing != "drop":
        raise MissingValuesError(
            f"The weight in {name} is missing in {column.missing:,} rows. Fill them in, with 0 to "
            "exclude a row from the fit, or set 'missing' to 'drop'."
        )
