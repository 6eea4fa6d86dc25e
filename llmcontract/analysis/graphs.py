"""The one search of a finite state space."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

MOST_STATES = 5_000  # of a product of several rules

Node = TypeVar("Node", bound=Hashable)


class TooLarge(Exception):
    """A question was given up at a size limit."""


def crawl(start: Node, successors: Callable[[Node], Iterable[Node]], most: int | None = None) -> Iterator[Node]:
    """All that can be reached, nearest first. Raises TooLarge past `most` nodes."""
    seen, queue = {start}, [start]
    for node in queue:
        yield node
        for successor in successors(node):
            if successor not in seen:
                seen.add(successor)
                queue.append(successor)
        if most is not None and len(queue) > most:
            raise TooLarge
