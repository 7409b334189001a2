"""Prometheus metrics. /metrics is unauthenticated, so no metric identifies a tenant."""

from collections.abc import Iterator
from contextlib import suppress

import redis
from prometheus_client import (
    CollectorRegistry,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from kmeansd.store.connection import Connection
from kmeansd.store.keys import QUEUES
from kmeansd.store.statistics import StoreStatistics

# The store's histogram of job durations has power-of-four bucket bounds.
_JOB_BUCKETS_MS = [4**power for power in range(1, 13)]
# The metric name and description of each of the store's event counters.
_COUNTERS = {
    "retries": ("kmeansd_retries", "Tasks that lost their worker."),
    "not_published": ("kmeansd_not_published", "Fits that were not saved under `save_as`."),
    "failed_runs": ("kmeansd_failed_scheduled_runs", "Jobs of schedules that failed."),
}


class Metrics:
    def __init__(self, connection: Connection) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_StoreCollector(connection))
        self.requests = Histogram(
            "kmeansd_request_seconds",
            "Time until the response starts.",
            ["method", "route", "status"],
            registry=registry,
        )

    def render_text(self) -> bytes:
        """Return all metrics in the Prometheus text format."""
        return generate_latest(self._registry)


class _StoreCollector(Collector):
    """Collects service-wide metrics from Redis, so every API process reports equal values."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._statistics = connection, StoreStatistics(connection)

    def collect(self) -> Iterator[Metric]:
        """Yield `kmeansd_redis_up` and, if Redis is reachable, the store's metrics."""
        metrics = []
        with suppress(redis.RedisError):
            metrics = list(self._read_metrics())
        yield GaugeMetricFamily("kmeansd_redis_up", "1 if Redis is reachable.", bool(metrics))
        yield from metrics

    def _read_metrics(self) -> Iterator[Metric]:
        statistics, counters = self._statistics, self._statistics.get_counters()
        ready = GaugeMetricFamily("kmeansd_ready_pieces", "Queued tasks.", labels=["lane"])
        workers = GaugeMetricFamily("kmeansd_workers", "Live workers.", labels=["lane"])
        for queue in QUEUES:
            ready.add_metric([queue], statistics.count_ready_tasks(queue))
            workers.add_metric([queue], len(statistics.list_worker_memory(queue)))
        yield from (ready, workers, _build_job_histogram(counters))
        yield GaugeMetricFamily(
            "kmeansd_running_pieces", "Leased tasks.", statistics.count_running_tasks()
        )
        for field, (name, description) in _COUNTERS.items():
            yield CounterMetricFamily(name, description, counters.get((field,), 0))
        yield GaugeMetricFamily(
            "kmeansd_store_bytes", "Bytes counted against the quota.", statistics.get_used_bytes()
        )
        yield GaugeMetricFamily(
            "kmeansd_store_quota_bytes", "The store's quota.", self._connection.quotas.store
        )


def _build_job_histogram(counters: dict[tuple[str, ...], int]) -> Metric:
    histogram = HistogramMetricFamily(
        "kmeansd_job_seconds", "Time from submission to completion.", labels=["kind", "status"]
    )
    for (name, *labels), total_ms in counters.items():
        if name == "time":
            prefix = ("jobs", *labels)
            counts = {int(key[-1]): count for key, count in counters.items() if key[:-1] == prefix}
            buckets: list[tuple[str, float]] = [
                (str(bound / 1000), sum(count for ms, count in counts.items() if ms <= bound))
                for bound in _JOB_BUCKETS_MS
            ]
            buckets.append(("+Inf", sum(counts.values())))
            histogram.add_metric(labels, buckets, total_ms / 1000)
    return histogram
