"""The rows of a Parquet file, or of a folder of them, with one type for each column."""

import glob
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

BATCH_CELLS = 2**22
LEAST_BATCH_ROWS = 4096
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


def shown_name(stored: str) -> str:
    """An index that had no name in pandas has none here."""
    return re.sub(r"^__index_level_\d+__$", "", stored)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with open(path, "rb") as file:
        try:
            yield pq.ParquetFile(file, pre_buffer=False, buffer_size=2**16)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


def _files_in(folder: Path) -> list[Path]:
    """Names that start with . or _ are a writer's own, such as Spark's _SUCCESS."""
    found = map(Path, sorted(glob.glob("**", root_dir=folder, recursive=True)))
    shown = (folder / one for one in found if not any(part[0] == "_" for part in one.parts))
    if not (files := [path for path in shown if not path.is_dir()]):
        raise ValueError(f"{folder} has no Parquet files")
    return files


def _key_column(texts: list[str]) -> pa.Array:
    column = pa.array([None if text == _NO_KEY else unquote(text) for text in texts], pa.string())
    with suppress(pa.ArrowInvalid):
        column = column.cast(pa.int32())
    return column.dictionary_encode()


def _folder_keys(root: Path, files: list[Path]) -> dict[str, pa.Array]:
    """The columns that folders named key=value stand for, with a row for each file."""
    folders = (file.relative_to(root).parent.parts for file in files)
    keys = [dict(part.split("=", 1) for part in parts if "=" in part) for parts in folders]
    names = dict.fromkeys(name for own in keys for name in own)
    return {unquote(name): _key_column([own.get(name, _NO_KEY) for own in keys]) for name in names}


def _check_names(schemas: dict[Path, pa.Schema]) -> None:
    (first, expected), *others = schemas.items()
    for path, schema in others:
        if unlike := {*filter(shown_name, {*schema.names} ^ {*expected.names})}:
            raise ValueError(f"only one of {first} and {path} has the column {min(unlike)!r}")


def _widened(kind: pa.DataType) -> pa.DataType:
    """The categories of several files may be too many for the codes of one."""
    return pa.dictionary(pa.int32(), kind.value_type) if pa.types.is_dictionary(kind) else kind


def _common_type(name: str, schemas: dict[Path, pa.Schema]) -> pa.DataType:
    files = {_widened(schema.field(name).type): path for path, schema in schemas.items()}
    if len(files) == 1:
        return next(iter(files))
    decoded = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in files)
    try:
        alone = [pa.schema({name: kind}) for kind in decoded]
        return pa.unify_schemas(alone, promote_options="permissive").field(name).type
    except pa.ArrowException:
        found = ", and ".join(f"{kind} in {path}" for kind, path in files.items())
        raise ValueError(f"column {name!r} holds {found}: give it one type") from None


def _recut(tables: Iterable[pa.Table], n_rows: int) -> Iterator[pa.Table]:
    """So that nothing depends on where a file ends."""
    waiting, n_waiting = [], 0
    for table in tables:
        waiting.append(table)
        n_waiting += len(table)
        while n_waiting >= n_rows:
            joined = pa.concat_tables(waiting)
            yield joined[:n_rows]
            waiting, n_waiting = [joined[n_rows:]], n_waiting - n_rows
    if n_waiting:
        yield pa.concat_tables(waiting)


def _as_array(column: pa.ChunkedArray) -> pa.Array:
    filled = [chunk for chunk in column.chunks if len(chunk)]
    return filled[0] if len(filled) == 1 else column.combine_chunks()


class ParquetFiles:
    """Each reading opens the files anew, one at a time."""

    def __init__(self, path: Path) -> None:
        self._schemas, self.n_rows = dict[Path, pa.Schema](), 0
        for one in _files_in(path) if path.is_dir() else [path]:
            with _opened(one) as file:
                self._schemas[one] = file.schema_arrow
                self.n_rows += file.metadata.num_rows
        _check_names(self._schemas)
        stored = next(iter(self._schemas.values())).names
        keys = _folder_keys(path, list(self._schemas))
        self._keys = {name: column for name, column in keys.items() if name not in stored}
        self.names: list[str] = [*stored, *self._keys]

    def pandas_columns(self) -> list[str]:
        """Without the index. pandas' own types are stored as bare numbers, which would mislead."""
        index = set()
        for path, schema in self._schemas.items():
            index |= set(map(str, (schema.pandas_metadata or {}).get("index_columns", ())))
            for column in (schema.pandas_metadata or {}).get("columns", ()):
                if (
                    column["numpy_type"].startswith(("period", "interval"))
                    and column["field_name"] not in index
                ):
                    raise ValueError(
                        f"{path} has a column of {column['numpy_type']}, which only pandas reads: "
                        "give batches from pandas.read_parquet"
                    )
        return [name for name in self.names if name not in index]

    def _tables(self, names: Sequence[str], n_rows: int) -> Iterator[pa.Table]:
        keys = {name: self._keys[name] for name in names if name in self._keys}
        types = {name: _common_type(name, self._schemas) for name in names if name not in keys}
        for index, path in enumerate(self._schemas):
            with _opened(path) as file:
                for batch in file.iter_batches(n_rows, columns=list(types)):
                    own = {name: batch.column(name).cast(kind) for name, kind in types.items()}
                    places = np.full(len(batch), index)
                    yield pa.table(own | {name: key.take(places) for name, key in keys.items()})

    def batches(self, names: Sequence[str], n_rows: int) -> Iterator[list[pa.Array]]:
        for table in _recut(self._tables(names, n_rows), n_rows):
            yield [_as_array(table.column(name)) for name in names]


def parquet_reader(path: Path) -> Callable[[], Iterator[pa.Table]]:
    files = ParquetFiles(path.absolute())
    names = files.pandas_columns()
    n_rows = max(BATCH_CELLS // max(len(names), 1), LEAST_BATCH_ROWS)
    return lambda: (pa.table(columns, names) for columns in files.batches(names, n_rows))
