"""Shapley values and interactions of a table's rows, a batch at a time."""

import math
from typing import Any

import numpy as np

from gpugbm.backends.prediction import Predictor
from gpugbm.backends.protocol import TILE_ROWS, Backend, blocks_for
from gpugbm.compiler.arguments import Array, Records
from gpugbm.explain.edges import Edge, Game, make_game
from gpugbm.explain.terms import STANDINGS, Term, tabulate_terms
from gpugbm.explain.tour import GlobalStacks, SharedStacks, Tiles, Tour, explain_rows
from gpugbm.forest import Fork

BATCH_BYTES = 256 << 20
TABLE_BYTES = 512 << 20


def _tabulated(backend: Backend, edges: Records, points: Array) -> Records | None:
    """On a GPU each row would repeat the terms' divisions, which cost more than all the rest."""
    shape = edges.shape[0], points.shape[1], len(STANDINGS)
    if backend is backend.host or 8 * len(Term._fields) * math.prod(shape) > TABLE_BYTES:
        return None
    table = Records.empty(backend.xp, Term, *shape)
    backend.each(tabulate_terms, (1, shape[0] * shape[1]), edges, points, table)()
    return table


def _tour(predictor: Predictor, game: Game) -> Tour:
    backend, routes = predictor.backend, predictor.routes
    degree = min(game.depth, len(game.columns)) - 1
    roots, weights = np.polynomial.legendre.leggauss(max(degree, 0) // 2 + 1)
    points = backend.to_device(np.array([(roots + 1) / 2, weights / 2]))
    edges = Records(Edge, backend.to_device(game.edges.words))
    routes = routes._replace(
        forks=Records(Fork, backend.to_device(routes.forks.words)),
        values=routes.values.reshape(len(routes.values), -1),
    )
    return Tour(routes, edges, points, _tabulated(backend, edges, points), len(game.expected))


def _make_tiles(
    backend: Backend, tour: Tour, game: Game, n_rows: int, paired: bool
) -> tuple[Tiles, int]:
    """With the bytes of shared memory that a tile takes."""
    xp, n_players, width = backend.xp, len(game.columns), min(n_rows, TILE_ROWS)
    lines = (game.depth + paired) * tour.points.shape[1], 2 * game.depth + 2
    shared = width * (8 * lines[0] + lines[1])
    is_shared, by_player = shared <= backend.shared_bytes, (tour.n_outputs, n_players)
    shapes = tour.routes.probes.shape, by_player, (*by_player, n_players * paired)
    row_words = sum(map(math.prod, shapes)) + (0 if is_shared else sum(lines))
    affordable = BATCH_BYTES // (8 * width * row_words)
    n_tiles = max(min(blocks_for(min(n_rows, backend.batch_rows), width), affordable), 1)
    keys, credits, pairs = (
        xp.empty((n_tiles, *shape, width), dtype)
        for shape, dtype in zip(shapes, (np.int64, np.float64, np.float64), strict=True)
    )
    arrays = keys, credits, pairs if paired else None
    if is_shared:
        return Tiles(*arrays, SharedStacks(8 * lines[0] * width, shared)), shared
    stacks = xp.empty((n_tiles, lines[0] * width), np.float64)
    return Tiles(*arrays, GlobalStacks(stacks, xp.empty((n_tiles, lines[1] * width), np.int64))), 0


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
    n_axes, n_outputs = 1 + paired, len(game.expected)
    out = xp.zeros((n_rows, *[int(feature_columns[-1]) + 2] * n_axes, n_outputs), np.float64)
    out[(slice(None), *[-1] * n_axes)] = xp.asarray(game.expected)
    if not len(game.columns):
        return out
    tour, columns = _tour(predictor, game), xp.asarray(game.columns)
    tiles, shared = _make_tiles(backend, tour, game, n_rows, paired)
    results = tiles.credits if tiles.pairs is None else tiles.pairs
    places, batch_rows = (
        (columns[:, None], columns) if paired else (columns,),
        len(results) * results.shape[-1],
    )
    for first, matrix in backend.chunks(predictor.table):
        for origin in range(0, matrix.n_rows, batch_rows):
            count = min(batch_rows, matrix.n_rows - origin)
            tiles.credits.fill(0.0)
            results.fill(0.0)
            backend.each_stretch(explain_rows, count, matrix, origin, tour, tiles, shared=shared)()
            if paired:
                backend.each(_settle_pairs, (n_outputs, count), tiles.credits, results)()
            by_rows = results.transpose(0, -1, *range(2, 2 + n_axes), 1)
            by_rows = by_rows.reshape(batch_rows, *by_rows.shape[2:])[:count]
            rows = slice(first + origin, first + origin + count)
            out[(rows, *places)] = backend.to_host(by_rows) if xp is np else by_rows
    return out
