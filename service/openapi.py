"""The parts of the OpenAPI document that FastAPI cannot infer from the routes.

Routes parse request bodies themselves, regardless of Content-Type, so bodies are described here.
"""

from collections.abc import Callable, Iterable
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from kmeansd.schemas.cluster_names import ModelPatch
from kmeansd.schemas.common import Problem
from kmeansd.schemas.jobs import SPECS, Job, Progress
from kmeansd.schemas.kinds.predict import PredictRequest
from kmeansd.schemas.models import MODELS, StoredModel
from kmeansd.schemas.schedules import ScheduleRequest
from service import examples
from service.problems import MEDIA_TYPE

_REF_TEMPLATE = "#/components/schemas/{model}"
_FILE_SCHEMA = {"type": "string", "format": "binary", "description": "A table or an image."}
# Models that appear in no route signature.
_EXTRA_MODELS: list[type[BaseModel]] = [
    ModelPatch,
    PredictRequest,
    ScheduleRequest,
    Progress,
    *MODELS.values(),
]


def _build_union_schema(models: Iterable[type[BaseModel]]) -> dict[str, Any]:
    refs = [{"$ref": _REF_TEMPLATE.format(model=model.__name__)} for model in models]
    return refs[0] if len(refs) == 1 else {"anyOf": refs}


def _describe_json(models: Iterable[type[BaseModel]], values: dict[str, Any]) -> dict[str, Any]:
    named_examples = {name: {"value": value} for name, value in values.items()}
    return {"application/json": {"schema": _build_union_schema(models), "examples": named_examples}}


def _describe_form(**parts: dict[str, Any]) -> dict[str, Any]:
    return {
        "multipart/form-data": {
            "schema": {"type": "object", "properties": parts, "required": list(parts)}
        }
    }


def _describe_body(content: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": content}}


UPLOAD_BODY = _describe_body(
    {"application/octet-stream": {"schema": _FILE_SCHEMA}} | _describe_form(file=_FILE_SCHEMA)
)
JOB_BODY = _describe_body(
    _describe_json(SPECS.values(), examples.JOBS)
    | _describe_form(
        file=_FILE_SCHEMA, spec={"type": "string", "example": '{"kind": "kmeans", "k": 2}'}
    )
)
MODEL_BODY = _describe_body(
    _describe_json([*MODELS.values(), *StoredModel.__args__], examples.MODELS)
)
MODEL_PATCH_BODY = _describe_body(_describe_json([ModelPatch], examples.MODEL_PATCHES))
PREDICT_BODY = _describe_body(_describe_json([PredictRequest], examples.PREDICTIONS))
SCHEDULE_BODY = _describe_body(_describe_json([ScheduleRequest], examples.SCHEDULES))

Responses = dict[int | str, dict[str, Any]]
PROBLEM_RESPONSES: Responses = {
    "4XX": {"model": Problem, "description": "Client error."},
    "5XX": {"model": Problem, "description": "Server error, or the service is unavailable."},
}
_PROBLEM_CONTENT = {"schema": _build_union_schema([Problem])}
_EVENT_SCHEMA = {
    "type": "object",
    "properties": {
        "data": {
            "type": "string",
            "contentMediaType": "application/json",
            "contentSchema": {"$ref": "#/components/schemas/Progress"},
        }
    },
}
EVENT_RESPONSES: Responses = {
    200: {
        "description": "The `data` of each event is a `Progress`, as JSON.",
        "content": {"text/event-stream": {"schema": _EVENT_SCHEMA}},
    }
}
JOB_SUBMISSION_RESPONSES: dict[str, Any] = {
    "response_model": Job,
    "response_description": "The job has finished.",
    "responses": {202: {"model": Job, "description": "The job is queued or running."}},
}
_WEBHOOK_HEADERS = {
    "webhook-id": "The job's id, the same on every attempt.",
    "webhook-timestamp": "When this attempt was signed, in Unix seconds.",
    "webhook-signature": "The signature, as specified by Standard Webhooks.",
}
_WEBHOOK = {
    "summary": "A job with a `webhook` has finished",
    "operationId": "job_ended",
    "parameters": [
        {
            "name": name,
            "in": "header",
            "required": True,
            "description": text,
            "schema": {"type": "string"},
        }
        for name, text in _WEBHOOK_HEADERS.items()
    ],
    "responses": {"2XX": {"description": "Delivered. Any other status is retried for 24 hours."}},
    **_describe_body({"application/json": {"schema": _build_union_schema([Job])}}),
}


def build_openapi_document(generate_base: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Return the document from `generate_base` with problem, body and webhook schemas added."""
    document = generate_base()
    for path in document["paths"].values():
        for operation in path.values():
            for status in PROBLEM_RESPONSES.keys() & operation["responses"].keys():
                operation["responses"][status]["content"] = {MEDIA_TYPE: _PROBLEM_CONTENT}
    _, extra = models_json_schema(
        [(model, "validation") for model in _EXTRA_MODELS], ref_template=_REF_TEMPLATE
    )
    schemas = extra["$defs"] | document["components"]["schemas"]
    document["components"]["schemas"] = dict(sorted(schemas.items()))
    document["webhooks"] = {"job_ended": {"post": _WEBHOOK}}
    return document
