"""Health, readiness and metrics routes. None requires an API key."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST

from kmeansd.errors import NoWorkerError
from kmeansd.store.keys import QUEUES
from kmeansd.store.statistics import StoreStatistics
from service.dependencies import BackendDependency
from service.openapi import PROBLEM_RESPONSES

router = APIRouter(tags=["operations"], responses=PROBLEM_RESPONSES)


@router.get("/", include_in_schema=False)
async def redirect_to_docs() -> Response:
    """Redirect to the interactive documentation."""
    return RedirectResponse("docs")


@router.get("/healthz", operation_id="health")
async def check_health() -> dict[str, str]:
    """Report that the API process is running."""
    return {"status": "ok"}


@router.get("/readyz", operation_id="readiness")
def check_readiness(backend: BackendDependency) -> dict[str, str]:
    """Check that Redis is reachable and that every queue has a worker with compiled kernels."""
    if not all(map(StoreStatistics(backend.connection).list_worker_memory, QUEUES)):
        raise NoWorkerError("No worker is ready. Wait for it to compile, or run `kmeansd worker`.")
    return {"status": "ready"}


@router.get("/metrics", operation_id="metrics", response_class=PlainTextResponse)
def get_metrics(request: Request) -> Response:
    """Return the metrics in the Prometheus text format."""
    return Response(request.state.metrics.render_text(), media_type=CONTENT_TYPE_LATEST)
