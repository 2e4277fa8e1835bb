"""A model's results for a Dask collection, as another that is computed partition by partition."""

from typing import Any

import dask
import dask.array as da
import numpy as np

from gpugbm.devices import on_host


def _results(X: Any, offset: Any, model: Any, call: tuple[str, dict[str, Any]], like: Any) -> Any:
    """`like` has the results of no rows."""
    method, keywords = call
    if X.shape[0] == 0:
        return like
    return getattr(model, method)(X, **keywords | ({} if offset is None else {"offset": offset}))


def _as_frame(X: Any, offset: Any, model: Any, call: Any, like: np.ndarray) -> Any:
    import pandas as pd

    values = on_host(_results(X, offset, model, call, like))
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, index=X.index)


def _of_frame(X: Any, offset: Any, model: Any, call: Any, like: np.ndarray) -> Any:
    import dask.dataframe as dd

    if np.ndim(offset) and not isinstance(offset, dd.Series | dd.DataFrame):
        raise TypeError(
            "with a Dask data frame, offset must be a Dask series or frame, or a number"
        )
    if np.ndim(offset) and offset.divisions != X.divisions:
        raise ValueError("offset must be partitioned like X")
    if like.ndim <= 2:
        meta = _as_frame(dd.utils.make_meta(X), None, None, call, like)
        return X.map_partitions(_as_frame, offset, model, call, like, meta=meta)
    parts = X.to_delayed()
    offsets = offset.to_delayed() if dask.is_dask_collection(offset) else [offset] * len(parts)
    results = (
        dask.delayed(_results)(*one, model, call, like) for one in zip(parts, offsets, strict=True)
    )
    shape = np.nan, *like.shape[1:]
    return da.concatenate([da.from_delayed(one, shape, meta=like) for one in results])


def _of_array(X: da.Array, offset: Any, model: Any, call: Any, like: np.ndarray) -> da.Array:
    if X.ndim != 2:
        raise ValueError(f"X must have the shape (rows, features), not {X.shape}")
    if np.ndim(offset):
        offset = (
            offset.to_dask_array(lengths=True)
            if hasattr(offset, "to_dask_array")
            else da.asarray(offset)
        )
        offset = offset.rechunk(dict.fromkeys(range(1, offset.ndim), -1))
        if not np.isnan(X.shape[0] + offset.shape[0]) and len(X) == len(offset):
            offset = offset.rechunk({0: X.chunks[0]})
        elif not np.array_equal(offset.chunks[0], X.chunks[0], equal_nan=True):
            raise ValueError("offset must have X's rows, and its chunks if their sizes are unknown")
    rows = "io"[: offset.ndim] if isinstance(offset, da.Array) else None
    more = dict(zip("abc", like.shape[1:], strict=False))
    return da.blockwise(
        _results,
        "i" + "".join(more),
        *(X.rechunk({1: -1}), "if", offset, rows, model, None),
        call=call,
        like=like,
        new_axes=more,
        concatenate=True,
        meta=like,
    )


def lazy_results(model: Any, method: str, X: Any, offset: Any, **keywords: Any) -> Any:
    """A data frame gives a series or a frame with its index, unless the results have three axes."""
    blank = np.full((1, model.n_features_in_), np.nan)  # missing values suit any column
    like = getattr(model, method)(blank, **keywords)[:0]
    of_partitions = _of_array if isinstance(X, da.Array) else _of_frame
    return of_partitions(X, offset, dask.delayed(model, traverse=False), (method, keywords), like)
