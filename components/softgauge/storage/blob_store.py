"""Small named things that outlive a run, each written whole: in a folder, or in a cluster's database."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from softgauge.storage.files import written_whole


class Blob(NamedTuple):
    name: str
    size: int
    written: float  # as `time.time()`


class BlobStore(Protocol):
    """Names are paths, such as trials/btp/SEARCH/recency.json."""

    def get(self, name: str) -> bytes | None: ...

    def put(self, name: str, content: bytes) -> None: ...

    def remove(self, name: str) -> None:
        """With all that is below it."""

    def below(self, folder: str) -> list[Blob]: ...


@dataclass(frozen=True)
class FolderBlobStore:
    root: Path

    def get(self, name: str) -> bytes | None:
        return file.read_bytes() if (file := self.root / name).exists() else None

    def put(self, name: str, content: bytes) -> None:
        with written_whole(self.root / name) as draft:
            draft.write_bytes(content)

    def remove(self, name: str) -> None:
        if (path := self.root / name).is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)

    def below(self, folder: str) -> list[Blob]:
        files = ((file, file.stat()) for file in (self.root / folder).rglob("*") if file.is_file())
        return [Blob(file.relative_to(self.root).as_posix(), found.st_size, found.st_mtime) for file, found in files]
