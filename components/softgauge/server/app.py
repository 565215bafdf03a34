"""The HTTP interface."""

from collections.abc import Callable, Coroutine, Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json, to_json
from starlette.exceptions import HTTPException

from softgauge import __version__
from softgauge.errors import Refused, suggest
from softgauge.server.endpoint import Endpoint, NoChampion, Row
from softgauge.server.following import Follower
from softgauge.server.guard import DOCS_FILES, MOST_BYTES, Guard

MOST_ROWS = 10_000
MOST_LABELS_NAMED = 200
ABOUT = f"""Scores rows with each sensor's champion. `GET /sensors` lists the columns that each one reads.

A request may have up to {MOST_ROWS:,} rows and {MOST_BYTES >> 20} MB. An error is `{{"error": "…"}}`."""


class RowsBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    rows: list[dict[str, Any]] = Field(
        min_length=1,
        max_length=MOST_ROWS,
        description="Each has `time`, and the sensor's columns by name. Write a missing reading as null.",
        examples=[[{"time": "2026-03-17T14:05:00Z", "box_01": 81.5, "box_02": None}]],
    )


class Answered(BaseModel):
    rows: list[dict[str, Any]] = Field(
        description="One for each aligned row, with its prediction, interval, status, reason and model version. "
        "A row that cannot be read comes last, with no time, and its reason says which it was."
    )


class _Request(Request):
    async def json(self) -> Any:
        try:
            return from_json(await self.body())  # in half the standard library's time
        except ValueError:  # that reads other encodings too, and raises the error that FastAPI expects
            return await super().json()


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            return await handler(_Request(request.scope, request.receive))

        return handle


def build_app(follower: Follower, token: str | None) -> FastAPI:
    app = FastAPIOffline(
        title="softgauge", version=__version__, description=ABOUT, redoc_url=None, static_url=DOCS_FILES
    )
    app.router.route_class = _Route
    app.add_middleware(Guard, token=token, metrics=follower.metrics)

    def endpoint_of(sensor: str) -> Endpoint:
        if sensor not in follower.endpoints:
            raise HTTPException(404, f"There is no sensor {sensor!r}. {suggest(sensor, follower.endpoints)}".strip())
        return follower.endpoints[sensor]

    def scored(sensor: str, how: Callable[[Endpoint, Sequence[Row]], list[dict[str, Any]]], body: RowsBody) -> Response:
        endpoint = endpoint_of(sensor)
        if not {dict, list}.isdisjoint(map(type, chain.from_iterable(map(dict.values, body.rows)))):
            raise Refused("Each cell must be a number, text or null.")
        try:
            to_json(body.rows)
        except ValueError:  # JSON can spell one, and nothing else can hold it
            raise Refused("A row holds half a character, a surrogate such as \\ud800 without its pair.") from None
        with follower.metrics.seconds.labels(sensor).time():
            return Response(to_json({"rows": how(endpoint, body.rows)}), media_type="application/json")

    @app.post("/sensors/{sensor}/predict", response_model=Answered)
    def predict(sensor: str, body: RowsBody) -> Response:
        """Score these rows by themselves, so send the history that they need too. Nothing is remembered."""
        return scored(sensor, Endpoint.predict, body)

    @app.post("/sensors/{sensor}/step", response_model=Answered)
    def step(sensor: str, body: RowsBody) -> Response:
        """Score the newest rows of the sensor's one live stream, or hand in labels for earlier ones."""
        return scored(sensor, Endpoint.step, body)

    @app.delete("/sensors/{sensor}/step", status_code=204)
    def reset(sensor: str) -> None:
        """Forget the stream's earlier steps."""
        endpoint_of(sensor).reset()

    @app.get("/sensors")
    def sensors() -> dict[str, dict[str, Any]]:
        """Each sensor's versions in use, the columns that its champion reads, and what is wrong."""
        return {name: _describe(endpoint) for name, endpoint in follower.endpoints.items()}

    @app.get("/health")
    async def health() -> dict[str, str]:
        """`degraded` while the registry cannot be reached or followed. Scoring goes on all the same."""
        troubled = any(endpoint.problem for endpoint in follower.endpoints.values())
        return {"status": "degraded" if troubled else "ok", "registry": "up" if follower.registry_up else "down"}

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(follower.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    for error in (Refused, NoChampion, HTTPException, RequestValidationError):
        app.add_exception_handler(error, _explain)
    if token:  # gives the page its "Authorize" button
        app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        app.openapi()["security"] = [{"token": []}]
    return app


def _describe(endpoint: Endpoint) -> dict[str, Any]:
    schema = model.predictor.schema if (model := endpoint.models.get("champion")) else None
    versions = {role: endpoint.version(role) for role in ("champion", "shadow")}
    columns = {"columns": schema.required if schema else [], "labels": schema.labels if schema else []}
    left_out = [
        {"time": datetime.fromtimestamp(time / 1e9, UTC).isoformat(), "fault": fault}
        for time, fault in endpoint.labels_left_out()[-MOST_LABELS_NAMED:]
    ]
    return {**versions, **columns, "labels_left_out": left_out, "problem": endpoint.problem}


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        if first["type"] == "too_long":
            return JSONResponse({"error": f"A request may have at most {MOST_ROWS:,} rows."}, 413)
        where = ".".join(map(str, first["loc"]))
        return JSONResponse({"error": f'{where}: {first["msg"]}. Send application/json like {{"rows": [{{…}}]}}.'}, 422)
    return JSONResponse({"error": str(error)}, 503 if isinstance(error, NoChampion) else 422)
