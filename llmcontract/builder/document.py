"""The one file that the builder may write."""

import codecs
import os
import shutil
from hashlib import sha256
from pathlib import Path
from threading import Lock

from llmcontract import limits
from llmcontract.errors import Error
from llmcontract.syntax.source import SourceFile

_MAX_BYTES = 4 * limits.SOURCE_CHARACTERS


class ChangedOnDisk(Error):
    """The file is no longer the version that the page's text was made from."""


class Document:
    def __init__(self, name: str) -> None:
        self.name = name
        self.path = Path(os.path.realpath(name))  # so that saving through a link keeps the link
        self._lock = Lock()
        if self.path.exists() and not self.path.is_file():
            raise Error(f"{name} is not a file")
        if not self.path.parent.is_dir():
            raise Error(f"the folder of {name} does not exist")

    def read(self) -> tuple[str | None, str]:
        """Its text, or None if it does not exist yet, and its version."""
        data = self._bytes()
        try:
            return None if data is None else SourceFile.of(self.name, data.decode("utf-8-sig")).text, _version(data)
        except UnicodeDecodeError:
            raise Error(f"{self.name} is not UTF-8 text; save it as UTF-8") from None

    def save(self, text: str, version: str) -> str:
        """Replaces that version of the file, keeping its line ends and permissions, and gives the new version."""
        with self._lock:
            old = self._bytes()
            if _version(old) != version:
                raise ChangedOnDisk(f"{self.name} has changed on disk since this page read it")
            if old is not None and not os.access(self.path, os.W_OK):
                raise Error(f"{self.name} is read-only")
            data = _spelt_like(old or b"", text)
            scratch = self.path.with_name(f".llmcontract-{os.urandom(8).hex()}.tmp")
            try:
                with scratch.open("xb") as file:
                    if old is not None:
                        shutil.copymode(self.path, scratch)
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                os.replace(scratch, self.path)
            except OSError as error:
                scratch.unlink(missing_ok=True)
                raise Error(f"cannot write {self.name}: {error.strerror}") from None
            return _version(data)

    def _bytes(self) -> bytes | None:
        try:
            with self.path.open("rb") as file:
                data = file.read(_MAX_BYTES + 1)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise Error(f"cannot read {self.name}: {error.strerror}") from None
        if len(data) > _MAX_BYTES:
            raise Error(f"{self.name} is longer than the limit of {limits.SOURCE_CHARACTERS:,} characters")
        return data


def _version(data: bytes | None) -> str:
    return "absent" if data is None else sha256(data).hexdigest()


def _spelt_like(old: bytes, text: str) -> bytes:
    data = SourceFile.of("", text).text.encode()
    if b"\r\n" in old:
        data = data.replace(b"\n", b"\r\n")
    return codecs.BOM_UTF8 + data if old.startswith(codecs.BOM_UTF8) else data
