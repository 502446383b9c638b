"""Sends spans and metrics over OTLP/HTTP, if the standard variables name somewhere to send them."""

import contextlib
import os
import socket
from collections.abc import Iterator


@contextlib.contextmanager
def exporting(service: str) -> Iterator[None]:
    def wanted(signal: str) -> bool:
        return any(os.environ.get(f"OTEL_EXPORTER_OTLP{part}_ENDPOINT") for part in ("", f"_{signal}"))

    with contextlib.ExitStack() as stack:
        if wanted("TRACES") or wanted("METRICS"):
            _export(stack, service, traces=wanted("TRACES"), measurements=wanted("METRICS"))
        yield


def _export(stack: contextlib.ExitStack, service: str, *, traces: bool, measurements: bool) -> None:
    from opentelemetry import metrics, trace
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    name = os.environ.get("OTEL_SERVICE_NAME", service)
    resource = Resource.create(
        {"service.name": name, "service.instance.id": f"{socket.gethostname()}-{os.getpid()}"}
    )
    if traces:
        tracing = TracerProvider(resource=resource, shutdown_on_exit=False)
        tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        trace.set_tracer_provider(tracing)
        stack.callback(tracing.shutdown)
    if measurements:
        reader = PeriodicExportingMetricReader(OTLPMetricExporter())
        metering = MeterProvider([reader], resource, shutdown_on_exit=False)
        metrics.set_meter_provider(metering)
        stack.callback(metering.shutdown)
