"""Conversations are trees, because of edits and retries. Only one path through each was kept."""

from collections.abc import Mapping


def path_to(leaf: str | None, parents: Mapping[str, str | None]) -> list[str]:
    """From the root down to a node. A damaged file may hold a cycle, which ends the walk."""
    path: dict[str, None] = {}
    while leaf is not None and leaf in parents and leaf not in path:
        path[leaf] = None
        leaf = parents[leaf]
    return list(reversed(path))


def newest_leaf(parents: Mapping[str, str | None], times: Mapping[str, int | None]) -> str | None:
    """Of leaves with the same time or none, the last in the file."""
    inner = set(parents.values())
    leaves = [node for node in parents if node not in inner] or list(parents)
    return max(reversed(leaves), key=lambda node: times.get(node) or 0, default=None)
