"""Cluster names, as specs, models and `PATCH /v1/models/{ref}` accept them."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from kmeansd.schemas.common import RequestModel, require_value

MAX_NAME_LENGTH = 100
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def _validate_name(name: str) -> str:
    is_valid = bool(name.strip()) and len(name) <= MAX_NAME_LENGTH
    require_value(
        is_valid and not CONTROL_CHARACTER.search(name),
        f"a non-blank name of up to {MAX_NAME_LENGTH} characters, without control characters",
    )
    return name


def _validate_distinct(names: list[str]) -> list[str]:
    require_value(len(set(names)) == len(names), "a list of distinct names")
    return names


_ClusterName = Annotated[
    str,
    Field(json_schema_extra={"minLength": 1, "maxLength": MAX_NAME_LENGTH}),
    AfterValidator(_validate_name),
]
ClusterNames = Annotated[
    list[_ClusterName], Field(fail_fast=True), AfterValidator(_validate_distinct)
]


class ModelPatch(RequestModel):
    cluster_names: ClusterNames
    """One per cluster, in label order."""


def get_default_names(k: int) -> list[str]:
    """Return the names of `k` clusters whose model or result was stored without names."""
    return [f"Cluster {label}" for label in range(k)]
