"""Text files, compressed or not, and the DuckDB that reads them."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO

import duckdb
import pyarrow as pa

from recbole_pd.io.staging import create_staging_directory

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}


def format_of(path: Path) -> str:
    """The file's ending in lower case, less any compression's."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str | None = None

    def open(self) -> IO[str]:
        stream = pa.input_stream(self.path, COMPRESSIONS.get(self.path.suffix.lower()))
        is_utf8 = (self.encoding or "utf8").lower().replace("-", "") == "utf8"
        return TextIOWrapper(stream, "utf-8-sig" if is_utf8 else self.encoding)

    @contextmanager
    def plain_copy(self) -> Iterator[str]:
        """A path to the text as DuckDB needs it: UTF-8, with one kind of line ending.

        On Linux the copy has no name, so not even a kill leaves it behind. Other systems cannot reopen such a file.
        """
        with ExitStack() as stack:
            if sys.platform == "linux":
                path = Path("/dev/fd", str(stack.enter_context(TemporaryFile()).fileno()))
            else:
                path = stack.enter_context(create_staging_directory(Path(gettempdir()))) / "copy"
            with self.open() as text, path.open("w", encoding="utf-8", newline="\n") as copy:
                shutil.copyfileobj(text, copy, 1 << 20)
            yield str(path)


@contextmanager
def database() -> Iterator[duckdb.DuckDBPyConnection]:
    """A DuckDB that downloads nothing and leaves nothing on disk."""
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""}) as connection:
            connection.execute("set enable_progress_bar = false; set TimeZone = 'UTC'")
            yield connection
    except RuntimeError as error:
        if "interrupted" in str(error):  # How DuckDB reports Ctrl-C.
            raise KeyboardInterrupt from None
        raise
