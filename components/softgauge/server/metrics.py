"""What Prometheus can scrape."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)


class Metrics:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter("softgauge_requests", "Requests, by HTTP status.", ["code"], registry=own)
        self.seconds = Histogram(
            "softgauge_scoring_seconds", "Time to score a request.", ["sensor"], registry=own, buckets=SECONDS
        )
        self.rows = Counter("softgauge_rows", "Rows answered.", ["sensor", "role", "status"], registry=own)
        self.version = Gauge("softgauge_model_version", "The version in use, or 0.", ["sensor", "role"], registry=own)
        self.faults = Counter(
            "softgauge_faults", "Failures that clients did not see.", ["sensor", "part"], registry=own
        )
        self.registry_up = Gauge("softgauge_registry_up", "Whether the last look at the registry worked.", registry=own)
