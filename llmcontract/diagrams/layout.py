"""A layered layout for small state machines, so that drawing one needs no other program.

States take the even layers. Each link holds a slot in every layer that it crosses, and one of those is as large as
its label. Slots of a layer never overlap, and links bend only between layers: so nothing is drawn over a label.
"Along" runs from layer to layer, and "across" within one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

Point = tuple[float, float]
Size = tuple[float, float]

LOOP_REACH = 28  # how far a loop stands out from its state
_ENTRY = 30  # room for the arrow into the start
_LABEL_GAP = 10
_STATE_GAP = 18
_PORT_GAP = 14
_CORNER = 10.5
_SWEEPS = 6


class Link(NamedTuple):
    source: int
    target: int
    label: Size


class Route(NamedTuple):
    curve: list[Point]  # a start, then three points for each cubic segment
    label: Point  # its centre


class Layout(NamedTuple):
    size: Size
    centres: list[Point]
    routes: list[Route]  # one for each link
    entry: list[Point]  # the curve into the first state


@dataclass(eq=False)
class _Slot:
    length: float = 0  # along
    before: float = 0  # across, from its centre
    after: float = 0
    layer: int = 0
    across: float = 0
    earlier: list[_Slot] = field(default_factory=list)
    later: list[_Slot] = field(default_factory=list)


def lay_out(states: Sequence[Size], links: Sequence[Link], sideways: bool) -> Layout:
    """State 0 comes first, and every other must be reachable from it. Two states have one link each way at most."""
    return _Drawing(states, links, sideways).layout()


class _Drawing:
    def __init__(self, states: Sequence[Size], links: Sequence[Link], sideways: bool) -> None:
        self._sideways, self._links = sideways, links
        self._bodies = [self._turn(size) for size in states]
        self._states = [
            _Slot(length, breadth / 2, breadth / 2, 2 * rank)
            for (length, breadth), rank in zip(self._bodies, _ranks(len(states), links), strict=True)
        ]
        self._chains = {link: self._chain(link) for link in links if link.source != link.target}
        for link in links:
            if link.source == link.target:
                self._reserve_loop(link)
        self._layers = _layers(self._states[0])
        _reduce_crossings(self._layers)
        self._breadth = _align(self._layers)
        self._bands = _bands(self._layers)
        self._ports = {
            (slot, other): across
            for slot, (_, breadth) in zip(self._states, self._bodies, strict=True)
            for side in (slot.earlier, slot.later)
            for other, across in _ports(slot, breadth, side).items()
        }

    def layout(self) -> Layout:
        centres = [self._turn((self._middle(slot), slot.across)) for slot in self._states]
        routes = [self._route(link) if link in self._chains else self._loop(link) for link in self._links]
        start = self._states[0]
        door = self._middle(start) - self._bodies[0][0] / 2
        entry = _curve([(door - _ENTRY + 5, start.across), (door, start.across)])
        return Layout(self._turn((self._bands[-1][1], self._breadth)), centres, routes, list(map(self._turn, entry)))

    def _turn(self, pair: Point) -> Point:
        """Between x, y and along, across: the same swap either way."""
        return pair if self._sideways else (pair[1], pair[0])

    def _middle(self, slot: _Slot) -> float:
        return sum(self._bands[slot.layer]) / 2

    def _chain(self, link: Link) -> list[_Slot]:
        first, last = sorted((self._states[link.source], self._states[link.target]), key=lambda slot: slot.layer)
        between = [_Slot(layer=layer) for layer in range(first.layer + 1, last.layer)]
        label = _label_slot(between)
        label.length, breadth = self._turn(link.label)
        label.before = label.after = breadth / 2
        chain = [first, *between, last]
        for earlier, later in pairwise(chain):
            earlier.later.append(later)
            later.earlier.append(earlier)
        return chain

    def _reserve_loop(self, link: Link) -> None:
        """A loop stands above its state in a sideways drawing, and to the right of it otherwise."""
        slot, (length, breadth) = self._states[link.source], self._turn(link.label)
        slot.length = max(slot.length, length)
        if self._sideways:
            slot.before += LOOP_REACH + breadth
        else:
            slot.after += LOOP_REACH + breadth

    def _loop(self, link: Link) -> Route:
        slot, outward = self._states[link.source], -1 if self._sideways else 1
        along, edge = self._middle(slot), slot.across + outward * self._bodies[link.source][1] / 2
        far = edge + outward * LOOP_REACH * 1.2
        curve = [(along - 8, edge), (along - 22, far), (along + 22, far), (along + 8, edge)]
        label = along, edge + outward * (LOOP_REACH + self._turn(link.label)[1] / 2)
        return Route(list(map(self._turn, curve)), self._turn(label))

    def _route(self, link: Link) -> Route:
        first, *between, last = self._chains[link]
        forward = first is self._states[link.source]
        ends = (link.source, link.target) if forward else (link.target, link.source)
        leaves, arrives = self._ports[first, between[0]], self._ports[last, between[-1]]
        points = [(self._middle(first) + self._bodies[ends[0]][0] / 2, leaves), (self._bands[first.layer][1], leaves)]
        points += [(along, slot.across) for slot in between for along in self._bands[slot.layer]]
        door = self._middle(last) - self._bodies[ends[1]][0] / 2
        points += [(self._bands[last.layer][0], arrives), (door, arrives)]
        # Each end runs straight for a little, to carry an arrowhead.
        points[1] = (max(points[1][0], points[0][0] + 8), leaves)
        points[-2] = (min(points[-2][0], door - 8), arrives)
        label = _label_slot(between)
        curve = _curve(points if forward else points[::-1])
        return Route(list(map(self._turn, curve)), self._turn((self._middle(label), label.across)))


def _label_slot(between: Sequence[_Slot]) -> _Slot:
    return between[len(between) // 4 * 2]  # near the middle, in a layer that holds no state


def _curve(points: Sequence[Point]) -> list[Point]:
    curve = [points[0]]
    for start, end in pairwise(points):
        half = (start[0] + end[0]) / 2
        curve += [(half, start[1]), (half, end[1]), end]
    return curve


def _ranks(count: int, links: Sequence[Link]) -> list[int]:
    """Longest paths from the start, leaving out the links that a depth-first search finds to lead back."""
    targets: list[list[int]] = [[] for _ in range(count)]
    for link in links:
        targets[link.source].append(link.target)
    finished: list[int] = []
    seen = set()

    def visit(state: int) -> None:
        seen.add(state)
        for target in sorted(targets[state]):
            if target not in seen:
                visit(target)
        finished.append(state)

    visit(0)
    order = {state: index for index, state in enumerate(reversed(finished))}
    ranks = [0] * count
    for state in order:
        for target in targets[state]:
            if order[target] > order[state]:
                ranks[target] = max(ranks[target], ranks[state] + 1)
    return ranks


def _layers(start: _Slot) -> list[list[_Slot]]:
    layers = [[start]]
    while following := list(dict.fromkeys(slot for earlier in layers[-1] for slot in earlier.later)):
        layers.append(following)
    return layers


def _reduce_crossings(layers: list[list[_Slot]]) -> None:
    """Sorts each layer by where its neighbours stand, down and up in turn, and keeps the best order seen."""
    place = {slot: index for layer in layers for index, slot in enumerate(layer)}
    best, fewest = [list(layer) for layer in layers], _crossings(layers, place)
    for sweep in range(_SWEEPS):
        if not fewest:
            break
        for layer in layers[::-1] if sweep % 2 else layers:
            pull = {}
            for slot in layer:
                others = (slot.later if sweep % 2 else slot.earlier) or [slot]
                pull[slot] = sum(place[other] for other in others) / len(others)
            layer.sort(key=pull.__getitem__)
            place.update((slot, index) for index, slot in enumerate(layer))
        if (crossings := _crossings(layers, place)) < fewest:
            best, fewest = [list(layer) for layer in layers], crossings
    layers[:] = best


def _crossings(layers: list[list[_Slot]], place: Mapping[_Slot, int]) -> int:
    total = 0
    for layer in layers:
        ends = [end for slot in layer for end in sorted(place[later] for later in slot.later)]
        total += sum(earlier > end for index, end in enumerate(ends) for earlier in ends[:index])
    return total


def _align(layers: list[list[_Slot]]) -> float:
    """Moves slots towards their neighbours, and gives the breadth of the whole."""
    for sweep in range(2 * _SWEEPS + 1):
        for layer in layers[::-1] if sweep % 2 else layers:
            wanted = []
            for slot in layer:
                # Following one side at a time straightens long links; the first sweeps balance both.
                one_side = slot.later if sweep % 2 else slot.earlier
                others = (slot.earlier + slot.later if 0 < sweep < _SWEEPS else one_side) or [slot]
                wanted.append(_median([other.across for other in others]))
            gaps = [
                left.after + (_LABEL_GAP if left.layer % 2 else _STATE_GAP) + right.before
                for left, right in pairwise(layer)
            ]
            for slot, across in zip(layer, _nearest(wanted, gaps), strict=True):
                slot.across = across
    low = min(layer[0].across - layer[0].before for layer in layers)
    for layer in layers:
        for slot in layer:
            slot.across -= low
    return max(layer[-1].across + layer[-1].after for layer in layers)


def _median(values: list[float]) -> float:
    values.sort()
    return (values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2


def _nearest(wanted: Sequence[float], gaps: Sequence[float]) -> list[float]:
    """The positions closest to `wanted` that keep their order and gaps: isotonic regression, by pooling."""
    offsets = [0.0]
    for gap in gaps:
        offsets.append(offsets[-1] + gap)
    pools: list[tuple[float, int]] = []  # a sum and a count
    for position, offset in zip(wanted, offsets, strict=True):
        total, count = position - offset, 1
        while pools and pools[-1][0] / pools[-1][1] > total / count:
            previous = pools.pop()
            total, count = total + previous[0], count + previous[1]
        pools.append((total, count))
    bases = [total / count for total, count in pools for _ in range(count)]
    return [base + offset for base, offset in zip(bases, offsets, strict=True)]


def _bands(layers: list[list[_Slot]]) -> list[tuple[float, float]]:
    """Where each layer starts and ends. Links that swerve far get more room to do it in."""
    bands, along = [], float(_ENTRY)
    for layer in layers:
        length = max(slot.length for slot in layer)
        bands.append((along, along + length))
        swerve = max((abs(slot.across - later.across) for slot in layer for later in slot.later), default=0)
        along += length + min(24 + swerve / 4, 100)
    return bands


def _ports(slot: _Slot, breadth: float, neighbours: list[_Slot]) -> dict[_Slot, float]:
    """Where the links on one side of a state meet it."""
    if not neighbours:
        return {}
    ordered = sorted(neighbours, key=lambda other: other.across)
    reach = max(breadth / 2 - _CORNER, 7 if len(ordered) > 1 else 0)
    gap = min(_PORT_GAP, 2 * reach / max(len(ordered) - 1, 1))
    wanted = _nearest([other.across for other in ordered], [gap] * (len(ordered) - 1))
    return {
        other: min(
            max(across, slot.across - reach + index * gap), slot.across + reach - (len(ordered) - 1 - index) * gap
        )
        for index, (other, across) in enumerate(zip(ordered, wanted, strict=True))
    }
