"""Minimising an automaton, numbering it canonically, and finding paths in it."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from llmcontract.compiler.fingerprints import canonical_edges, edge_shape
from llmcontract.compiler.program import Automaton, Edge, State


def minimise(states: Sequence[State], start: int) -> Automaton:
    """States are numbered breadth first over sorted labels, so equivalent sources give the same numbers."""
    ordered = [canonical_edges(state) for state in states]
    block_of = _equivalence_classes(states, ordered)
    first_member: dict[int, int] = {}
    names: dict[int, str] = {}
    for number, state in enumerate(states):
        first_member.setdefault(block_of[number], number)
        if state.name:
            names.setdefault(block_of[number], state.name)
    blocks = [block_of[start]]
    numbers = {block_of[start]: 0}
    for block in blocks:
        for edge in ordered[first_member[block]]:
            if block_of[edge.target] not in numbers:
                numbers[block_of[edge.target]] = len(blocks)
                blocks.append(block_of[edge.target])

    def renumbered(block: int) -> State:
        state = states[first_member[block]]
        edges = tuple(edge._replace(target=numbers[block_of[edge.target]]) for edge in state.edges)
        return State(edges, state.terminal, names.get(block, ""))

    return tuple(map(renumbered, blocks))


def _equivalence_classes(states: Sequence[State], ordered: Sequence[Sequence[Edge]]) -> list[int]:
    """Hopcroft's algorithm. States start together only if their edges look alike, so a position names a symbol."""
    looks: dict[object, int] = {}
    block_of = [
        looks.setdefault((state.terminal, tuple(map(edge_shape, edges))), len(looks))
        for state, edges in zip(states, ordered, strict=True)
    ]
    blocks: list[set[int]] = [set() for _ in looks]
    incoming: list[list[tuple[int, int]]] = [[] for _ in states]
    for source, edges in enumerate(ordered):
        blocks[block_of[source]].add(source)
        for position, edge in enumerate(edges):
            incoming[edge.target].append((position, source))

    splitters = list(range(len(blocks)))
    while splitters:
        sources_by_symbol = defaultdict(list)
        for target in blocks[splitters.pop()]:
            for position, source in incoming[target]:
                sources_by_symbol[position].append(source)
        for sources in sources_by_symbol.values():
            touched: dict[int, set[int]] = defaultdict(set)
            for source in sources:
                touched[block_of[source]].add(source)
            for block, hit in touched.items():
                if len(hit) < len(blocks[block]):
                    smaller = hit if 2 * len(hit) <= len(blocks[block]) else blocks[block] - hit
                    blocks[block] -= smaller
                    for member in smaller:
                        block_of[member] = len(blocks)
                    splitters.append(len(blocks))
                    blocks.append(smaller)
    return block_of


def shortest_path(automaton: Automaton, start: int, is_goal: Callable[[State], bool]) -> list[Edge] | None:
    """The fewest edges from `start` to a goal, taking every condition as one that can hold."""
    came_by: dict[int, tuple[int, Edge] | None] = {start: None}
    queue = deque([start])
    while queue:
        number = queue.popleft()
        if is_goal(automaton[number]):
            path = []
            while (step := came_by[number]) is not None:
                number, edge = step
                path.append(edge)
            return path[::-1]
        for edge in automaton[number].edges:
            if edge.target not in came_by:
                came_by[edge.target] = (number, edge)
                queue.append(edge.target)
    return None
