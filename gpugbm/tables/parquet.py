"""A Parquet file, or a folder of them, as batches of bounded size."""

import os
from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.dataset as ds

BATCH_CELLS = 2**22
LEAST_BATCH_ROWS = 4096

# Else a whole row group is read at once, however large.
_STREAMED = ds.ParquetFileFormat(pre_buffer=False, use_buffered_stream=True, buffer_size=1 << 16)


def parquet_reader(path: str | os.PathLike[str]) -> Callable[[], Iterator[pa.Table]]:
    """Files go by name. Folders named key=value add columns, and a pandas index is left out."""
    partitioning = ds.HivePartitioning.discover(infer_dictionary=True)
    dataset = ds.dataset(os.path.abspath(path), format=_STREAMED, partitioning=partitioning)
    files = sorted(dataset.get_fragments(), key=lambda file: file.path)
    if not files:
        raise ValueError(f"{path} has no Parquet files")
    for file in files:
        if unlike := set(file.physical_schema.names) ^ set(files[0].physical_schema.names):
            raise ValueError(
                f"only one of {files[0].path} and {file.path} has the column {min(unlike)!r}"
            )
    schemas = [dataset.schema, *(file.physical_schema for file in files)]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    columns = [name for name in schema.names if name not in index]
    size = max(BATCH_CELLS // max(len(columns), 1), LEAST_BATCH_ROWS)

    def read() -> Iterator[pa.Table]:
        for file in files:
            options = {"batch_size": size, "batch_readahead": 0, "use_threads": False}
            yield from map(pa.table, file.to_batches(schema, columns, **options))

    return read
