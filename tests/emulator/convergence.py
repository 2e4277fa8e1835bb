"""The order in which a warp whose lanes have parted runs a kernel's instructions.

A warp always takes the lowest *rank* that any of its lanes has reached. Ranks follow the flow of
control, so lanes join again as early as they can: after a branch, and at each turn of a loop.
"""

import math
from collections import defaultdict


def _successors(entry):
    """For each instruction, by position, those that may come next."""
    instructions, labels = [], {}
    for statement in entry.statements:
        if isinstance(statement, str):
            labels[statement] = len(instructions)
        else:
            instructions.append(statement)
    graph = defaultdict(list)
    for position, instruction in enumerate(instructions):
        name, operands = instruction.words[0], instruction.operands
        if name in ("bra", "brx"):
            targets = operands if name == "bra" else entry.branch_targets[operands[1]]
            graph[position] += [labels[target] for target in targets]
        if instruction.guard is not None or name not in ("bra", "brx", "ret", "exit", "trap"):
            graph[position].append(position + 1)
    return graph


def _reverse_postorder(graph):
    """{position: its place}. Only an edge that closes a loop leads to no later place."""
    finished, seen, path = [], {0}, [0]
    while path:
        following = next((node for node in graph[path[-1]] if node not in seen), None)
        if following is None:
            finished.append(path.pop())
        else:
            seen.add(following)
            path.append(following)
    return {node: place for place, node in enumerate(reversed(finished))}


def _loops(graph, places):
    """{a loop's first instruction: all of its instructions}, outer loops first."""
    sources, loops = defaultdict(list), {}
    for node in places:
        for following in graph[node]:
            sources[following].append(node)
    for head, place in places.items():
        pending = [node for node in sources[head] if places[node] >= place]
        while pending:
            body, node = loops.setdefault(head, {head}), pending.pop()
            if node not in body and places[node] > place:
                body.add(node)
                pending += sources[node]
    return loops


def rank_instructions(entry):
    """Two dicts by position: each instruction's rank, and the rank of the wait at a loop's head.

    That wait ranks after the loop's body, so no lane starts a turn until all have ended the last.
    """
    graph = _successors(entry)
    places = _reverse_postorder(graph)
    loops = _loops(graph, places)

    def nesting(node):
        return tuple(places[head] for head, body in loops.items() if node in body)

    own = {node: (*nesting(node), place) for node, place in places.items()}
    waits = {head: (*nesting(head), math.inf) for head in loops}
    ranks = {key: rank for rank, key in enumerate(sorted([*own.values(), *waits.values()]))}
    return [{node: ranks[key] for node, key in keys.items()} for keys in (own, waits)]
