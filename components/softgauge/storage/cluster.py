"""A workspace's cluster.toml. It goes wherever the workspace goes, so no machine can forget a setting."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from softgauge.core.settings import Section
from softgauge.errors import Refused

_HOST = r"[\w.-]+(:\d{1,5})?"


def _like(pattern: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        # The text is not quoted back: what is wrong with it may be that it holds a password.
        if not re.fullmatch(pattern, text):
            raise ValueError(f"write it like {example}, and put any password in the environment")
        return text.rstrip("/")

    return AfterValidator(check)


class Cluster(Section):
    database: Annotated[str, _like(rf"postgresql://([\w.-]+@)?{_HOST}/[\w-]+", "'postgresql://user@host/name'")]
    storage: Annotated[str, _like(r"s3://[\w.-]+(/[\w./-]*)?|/.+", "'s3://bucket/folder' or '/mnt/share'")]
    endpoint: Annotated[str, _like(rf"https?://{_HOST}/?", "'https://host:9000'")] | None = None
    scheduler: Annotated[str, _like(rf"(tcp|tls)://{_HOST}", "'tcp://host:8786'")] | None = None

    @model_validator(mode="after")
    def _endpoint_is_for_s3(self) -> Self:
        if self.endpoint and not self.storage.startswith("s3://"):
            raise ValueError("`endpoint` is for a `storage` that starts with s3://")
        return self

    @classmethod
    def read(cls, file: Path) -> Cluster:
        try:
            return cls.checked(tomllib.loads(file.read_text(encoding="utf-8-sig")))
        except ValueError as error:
            raise Refused(f"{file} is not valid TOML in UTF-8: {error}.") from None
        except Refused as refusal:
            raise Refused(f"{file}: {refusal.headline}") from None

    @property
    def data_remote(self) -> str:
        return f"{self.storage}/data"

    @property
    def artifact_uri(self) -> str:
        return f"{self.storage}/mlruns" if self.storage.startswith("s3://") else Path(self.storage, "mlruns").as_uri()
