"""The rows of a CSV or TSV file as text. DuckDB finds the separator and splits the fields."""

import glob
import gzip
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

# An empty field is read as "", so that null can mean that a row has too few fields.
_NEVER_A_FIELD = "\x01\x02"

# Without strict mode, line ends may be mixed. The caller checks the number of fields.
_DIALECT = "header = false, comment = '', strict_mode = false"
_QUOTED = """quote = '"', escape = '"'"""

# First a separator that suits every line, then one that allows for titles, for broken lines, and
# for a quote that is never closed.
_SNIFFS = (
    f"{_QUOTED}, skip = 0",
    f"{_QUOTED}, null_padding = true",
    f"{_QUOTED}, ignore_errors = true",
    "quote = '', ignore_errors = true",
)

_CACHE_MEGABYTES = 256
_BUFFER_BYTES = 32_000_000  # DuckDB's


def connect() -> Any:
    """A database in memory that neither fetches extensions nor spills to the current folder."""
    import duckdb  # on demand: Parquet needs none of it

    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": "",
    }
    connection = duckdb.connect(config=settings)
    connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    return connection


shared_connection = cache(connect)


def literal(text: str) -> str:
    """Text in SQL. A query with parameters would be run to its end at once, not streamed."""
    return "'" + text.replace("'", "''") + "'"


def batches_of(relation: Any, n_rows: int) -> pa.RecordBatchReader:
    if hasattr(type(relation), "to_arrow_reader"):
        return relation.to_arrow_reader(n_rows)
    return relation.fetch_arrow_reader(n_rows)  # DuckDB 1.4


class DelimitedFile:
    def __init__(self, path: Path, encoding: str | None, cleanup: ExitStack) -> None:
        self._path, self._encoding, readable = path, encoding or "UTF-8", path
        compressed = path.suffix.lower() == ".gz"
        # DuckDB wants UTF-8 that it can read twice, and keeps all of a gzipped file in memory.
        if compressed or encoding or not path.is_file():
            readable = Path(cleanup.enter_context(TemporaryDirectory())) / "copy.csv"
            opened: Any = gzip.open if compressed else open
            with (
                self._explained(),
                opened(path, "rt", encoding=self._encoding, newline="") as source,
                open(readable, "w", encoding="utf-8", newline="") as copy,
            ):
                shutil.copyfileobj(source, copy)
        pattern = literal(glob.escape(str(readable.absolute())))
        self._source = f"{pattern}, compression = 'none'"
        self.spans_buffers = readable.stat().st_size >= _BUFFER_BYTES
        self._database = cleanup.enter_context(connect())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import duckdb

        try:
            yield
        except (
            duckdb.Error,
            pa.ArrowException,
            OSError,
            EOFError,
            UnicodeError,
            zlib.error,
        ) as error:
            if isinstance(error, UnicodeError) or re.search("(?i)invalid unicode", str(error)):
                raise ValueError(
                    f"{self._path} is not {self._encoding} text: pass its --encoding, such as "
                    "cp1252 or utf-16, or save it as CSV in UTF-8"
                ) from None
            reason = re.split("Possible |The search space", str(error))[0]
            raise ValueError(f"{self._path} cannot be read as CSV or TSV: {reason[:300]}") from None

    def dialects(self, separator: str | None) -> Iterator[tuple[str, int]]:
        """Separators to try, each with the most fields that it gives in a row."""
        sniffs = _SNIFFS if separator is None else [f"{_SNIFFS[1]}, sep = {literal(separator)}"]
        for sniff in sniffs:
            query = (
                "SELECT Delimiter, len(Columns) FROM "
                f"sniff_csv({self._source}, all_varchar = true, {_DIALECT}, {sniff})"
            )
            try:
                with self._explained():
                    self._database.execute("RESET memory_limit")
                    (dialect,) = self._database.sql(query).fetchall()
            except ValueError:
                if sniff == sniffs[-1]:
                    raise
            else:
                yield dialect

    def _rows(self, separator: str, n_fields: int, quoting: str) -> str:
        columns = ", ".join(f"field{index}: 'VARCHAR'" for index in range(n_fields))
        return (
            f"read_csv({self._source}, sep = {literal(separator)}, columns = {{{columns}}}, "
            f"nullstr = {literal(_NEVER_A_FIELD)}, auto_detect = false, hive_partitioning = false, "
            f"null_padding = true, parallel = false, {_DIALECT}, {quoting})"
        )

    def count_lines(self, separator: str, n_fields: int) -> int:
        """As many as `batches` gives rows, if no quoted field has a line break."""
        rows = self._rows(separator, n_fields, "quote = '', escape = ''")
        with self._explained():
            return self._database.sql(f"SELECT count(*) FROM {rows}").fetchall()[0][0]

    def batches(
        self, separator: str, n_fields: int, n_rows: int, only_first: bool = False
    ) -> Iterator[pa.RecordBatch]:
        """Every row, the header included. Fields that a row lacks are null."""
        limit = f"LIMIT {n_rows}" if only_first else ""
        query = f"SELECT * FROM {self._rows(separator, n_fields, _QUOTED)} {limit}"
        with self._explained():
            # DuckDB keeps all that it has read until it meets its limit. Its vectors need the rest.
            self._database.execute(f"SET memory_limit = '{_CACHE_MEGABYTES + n_fields}MB'")
            yield from batches_of(self._database.sql(query), n_rows)
