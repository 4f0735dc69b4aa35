"""The daemon's status, for Prometheus. docs/operations.md lists the metrics."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, get_args

import psutil
from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from streamdiar.events import AlarmKind

Status = Callable[[], Mapping[str, Any]]

# Each is a key in a stream's status.
_OF_A_STREAM = {
    "lag": (GaugeMetricFamily, "lag_seconds", "Audio that is due and is not yet analysed."),
    "dropped": (CounterMetricFamily, "dropped_seconds", "Audio that came and was not analysed."),
    "at": (CounterMetricFamily, "timeline_seconds", "The position on the stream's timeline."),
    "seq": (CounterMetricFamily, "events", "Events published in this run."),
    "speakers": (GaugeMetricFamily, "speakers", "Voices that the stream remembers."),
}


class MetricsError(Exception):
    """The metrics cannot be served. The message is one line for the user."""


class _StatusCollector(Collector):
    def __init__(self, status: Status) -> None:
        self._status = status
        self._cpu_seconds = 0.0

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        for key, (family, name, meaning) in _OF_A_STREAM.items():
            metric = family(f"streamdiar_{name}", meaning, labels=["stream"])
            for stream in status["streams"]:
                metric.add_metric([stream["name"]], stream[key])
            yield metric
        alarms = GaugeMetricFamily("streamdiar_alarm", "1 while raised.", labels=["stream", "kind"])
        for stream in status["streams"]:
            for kind in get_args(AlarmKind):
                alarms.add_metric([stream["name"], kind], kind in stream["alarms"])
        yield alarms
        yield CounterMetricFamily(
            "streamdiar_worker_restarts", "Workers that were replaced.", status["worker_restarts"]
        )
        yield from self._usage(status["workers"])

    def _usage(self, workers: list[int]) -> Iterator[Metric]:
        daemon = psutil.Process()
        seconds = sum(daemon.cpu_times()[:4])  # with the workers that have ended
        resident = daemon.memory_info().rss
        for pid in workers:
            with suppress(psutil.Error):  # it has just ended
                worker = psutil.Process(pid)
                seconds += sum(worker.cpu_times()[:2])
                resident += worker.memory_info().rss
        # A worker that ends between two readings is missed once; a counter must not fall for that.
        self._cpu_seconds = max(self._cpu_seconds, seconds)
        yield CounterMetricFamily(
            "streamdiar_cpu_seconds", "CPU time of the daemon and its workers.", self._cpu_seconds
        )
        yield GaugeMetricFamily(
            "streamdiar_memory_bytes", "Resident memory of the daemon and its workers.", resident
        )


@contextmanager
def serving_metrics(port: int, status: Status) -> Iterator[None]:
    """Answer on loopback until the block ends. `status` is called from other threads."""
    registry = CollectorRegistry()
    registry.register(_StatusCollector(status))
    try:
        server, _ = start_http_server(port, "127.0.0.1", registry)
    except OSError as error:
        raise MetricsError(
            f"cannot serve metrics on 127.0.0.1:{port}: {error.strerror}; change metrics_port"
        ) from None
    with server:
        try:
            yield
        finally:
            server.shutdown()
