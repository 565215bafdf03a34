"""What a model asks pip for. A bare name, ours or a plug-in's, would install whatever holds it on the package index."""

import json
import re
from collections.abc import Iterable
from importlib.metadata import distributions
from typing import Any

from softgauge.core.redaction import without_logins
from softgauge.registry.connection import files_of, unless_missing
from softgauge.registry.versions import MODEL, Registry

_BY_NAME = re.compile(r"^( *- )?softgauge>=\S*\n?", re.MULTILINE)
_UV_FILES = {"pyproject.toml", "uv.lock"}  # they may hold the password of an index


def own_requirement() -> list[str]:
    return _by_origin("softgauge")


def with_plugins(packages: Iterable[str]) -> list[str]:
    """Plug-ins only if every origin is known: each asks for softgauge by name, and may ask for another."""
    own, origins = own_requirement(), [_by_origin(name) for name in packages]
    return own + [line for lines in origins for line in lines] if own and all(origins) else own


def _by_origin(package: str) -> list[str]:
    """The checkout, wheel or repository that it was installed from (PEP 610), if known."""
    installed = next(iter(distributions(name=package)), None)
    if not (record := installed and installed.read_text("direct_url.json")):
        return []
    origin = json.loads(record)
    url = without_logins(origin["url"])
    if repository := origin.get("vcs_info"):
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    return [f"{package} @ {url}" + (f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else "")]


def mend(registry: Registry, version: Any) -> None:
    """For a stored model that asks for softgauge by name, or holds the files of the uv project around it."""
    if (stored := unless_missing(lambda: files_of(registry.client, version.run_id))) is None:
        return
    for path in stored.list_artifacts(MODEL):
        name = path.rpartition("/")[2]
        if name in _UV_FILES:
            stored.delete_artifacts(path)
        elif name in {"requirements.txt", "conda.yaml"}:
            with registry.artifact(int(version.version), path) as file:
                written = file.read_text(encoding="utf-8")
            text = _BY_NAME.sub(lambda line: "".join(f"{line[1] or ''}{each}\n" for each in own_requirement()), written)
            if text != written:
                registry.write_text(version.run_id, path, text)
