"""The FastAPI application: routes, middleware and background tasks."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from kmeansd.jobs.webhooks.dispatcher import WebhookDispatcher
from kmeansd.settings import Settings
from service.authentication import LoopbackOnlyMiddleware
from service.dependencies import Backend
from service.metrics import Metrics
from service.openapi import build_openapi_document
from service.problems import install_problem_handlers
from service.routes import datasets, decode, jobs, models, operations, schedules
from service.scheduler_loop import run_scheduler

_THREAD_COUNT = 16


def create_app(settings: Settings) -> FastAPI:
    """Create the application for `settings`."""

    @asynccontextmanager
    async def manage_lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        backend = Backend(settings)
        # The threads mostly block on Redis, so their count exceeds the CPU count.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREAD_COUNT))
        coroutines = [
            backend.job_events.listen(),
            backend.process_pool.warm_up(),
            run_scheduler(backend),
            WebhookDispatcher(backend.connection).run(),
        ]
        tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
        yield {"backend": backend, "metrics": Metrics(backend.connection)}
        for task in tasks:
            task.cancel()
        backend.process_pool.close()

    app = FastAPIOffline(
        title="kmeansd",
        summary="Clustering jobs over HTTP.",
        version=version("kmeansd"),
        redoc_url=None,
        lifespan=manage_lifespan,
        # Swagger UI would otherwise send the OpenAPI document to an external validator.
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
    )
    for module in (jobs, datasets, models, schedules, decode, operations):
        app.include_router(module.router)
    install_problem_handlers(app)
    if not settings.api_keys:
        app.add_middleware(LoopbackOnlyMiddleware)
    app.openapi = partial(build_openapi_document, app.openapi)  # type: ignore[method-assign]
    return app
