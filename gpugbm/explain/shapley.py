"""Shapley values and interactions of a table's rows, a batch at a time."""

import math
from typing import Any

import numpy as np

from gpugbm.backends.prediction import Predictor
from gpugbm.backends.protocol import TILE_ROWS, Backend, blocks_for
from gpugbm.compiler.arguments import Array, Records
from gpugbm.explain.edges import Edge, Game, make_game
from gpugbm.explain.tour import TAKES_ALL, Tiles, Tour, explain_rows

BATCH_BYTES = 256 << 20


def _tour(predictor: Predictor, game: Game) -> Tour:
    backend, routes = predictor.backend, predictor.routes
    degree = min(game.depth, len(game.columns)) - 1
    points, weights = np.polynomial.legendre.leggauss(max(degree, 0) // 2 + 1)
    return Tour(
        routes._replace(values=routes.values.reshape(len(routes.values), -1)),
        Records(Edge, backend.to_device(game.edges.words)),
        backend.to_device(np.array([(points + 1) / 2, weights / 2])),
        len(game.expected),
    )


def _make_tiles(
    backend: Backend, tour: Tour, game: Game, n_rows: int, paired: bool
) -> tuple[Tiles, Any]:
    xp, n_players, width = backend.xp, len(game.columns), min(n_rows, TILE_ROWS)
    depths, by_player = (game.depth + 1, tour.points.shape[1]), (tour.n_outputs, n_players)
    shapes = [tour.routes.probes.shape, depths[:1], depths, depths, by_player]
    shapes.append((*by_player, n_players * paired))
    affordable = BATCH_BYTES // (8 * width * sum(map(math.prod, shapes)))
    n_tiles = max(min(blocks_for(min(n_rows, backend.batch_rows), width), affordable), 1)
    keys, standings, chances, sums, credits, pairs = (
        xp.empty((n_tiles, *shape, width), np.int64 if index < 2 else np.float64)
        for index, shape in enumerate(shapes)
    )
    standings[:, 0], chances[:, 0] = TAKES_ALL, 1.0
    return Tiles(keys, standings, chances, sums, credits), pairs if paired else None


def _settle_pairs(output: int, cell: int, credits: Array, pairs: Array) -> None:
    """Share each interaction between its two places, and leave the rest on the diagonal."""
    tile, row = divmod(cell, pairs.shape[4])
    own = pairs[tile, output]
    for player in range(len(own)):
        rest = credits[tile, output, player, row]
        for other in range(len(own)):
            if other > player:
                half = 0.5 * (own[player, other, row] + own[other, player, row])
                own[player, other, row] = own[other, player, row] = half
            rest -= own[player, other, row]
        own[player, player, row] = rest


def shapley_values(
    predictor: Predictor, feature_columns: np.ndarray, paired: bool, xp: Any
) -> Array:
    """(rows, columns + 1, outputs), with the middle axis twice if `paired`; an array of `xp`."""
    backend, n_rows = predictor.backend, predictor.table.shape[0]
    game = make_game(backend.host, predictor.forest, feature_columns)
    tour, n_axes = _tour(predictor, game), 1 + paired
    out = xp.zeros((n_rows, *[int(feature_columns[-1]) + 2] * n_axes, tour.n_outputs), np.float64)
    out[(slice(None), *[-1] * n_axes)] = xp.asarray(game.expected)
    if not len(game.columns):
        return out
    tiles, pairs = _make_tiles(backend, tour, game, n_rows, paired)
    results, columns = tiles.credits if pairs is None else pairs, xp.asarray(game.columns)
    places, batch_rows = (
        (columns[:, None], columns) if paired else (columns,),
        len(results) * results.shape[-1],
    )
    for first, matrix in backend.chunks(predictor.table):
        for origin in range(0, matrix.n_rows, batch_rows):
            count = min(batch_rows, matrix.n_rows - origin)
            tiles.credits.fill(0.0)
            results.fill(0.0)
            backend.each_stretch(explain_rows, count, matrix, origin, tour, tiles, pairs)()
            if paired:
                backend.each(_settle_pairs, (tour.n_outputs, count), tiles.credits, pairs)()
            by_rows = results.transpose(0, -1, *range(2, 2 + n_axes), 1)
            by_rows = by_rows.reshape(batch_rows, *by_rows.shape[2:])[:count]
            rows = slice(first + origin, first + origin + count)
            out[(rows, *places)] = backend.to_host(by_rows) if xp is np else by_rows
    return out
