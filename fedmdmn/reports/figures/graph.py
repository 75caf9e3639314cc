"""The relationship graph (Li et al. 2018): sites joined by their mean matching weight."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import hypot

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from fedmdmn.reports.words import visible
from fedmdmn.results.run import RunResult

Weights = Mapping[str, Mapping[str, float]]

LEAST_INSIDE = 0.9
"""Louvain splits even sites that are all alike. Groups count if this much weight stays in them."""
MOST_NEIGHBOURS = 50


def clusters(matching_weights: Weights) -> list[list[str]]:
    """Groups of sites that are alike, largest first. One group if no split is clear."""
    graph = Graph(matching_weights)
    return [[graph.sites[i] for i in group] for group in graph.groups]


@dataclass
class Graph:
    """Sites are numbered in the order of `weights`."""

    weights: Weights
    targets: Collection[str] = ()
    distances: Weights = field(default_factory=dict)
    errors: Weights = field(default_factory=dict)
    floors: Weights = field(default_factory=dict)
    """Empty, like `errors`, for a stored run that lacks them."""

    @classmethod
    def of(cls, result: RunResult) -> "Graph":
        measured = result.distances, result.distance_errors, result.noise_floors
        return cls(result.matching_weights, list(result.targets), *measured)

    def told_apart(self, site: str, other: str) -> bool:
        return not self.floors or self.distances[site][other] > self.floors[site][other]

    @cached_property
    def all_alike(self) -> bool:
        """Whether no two sites are farther apart than chance would put them."""
        return not any(
            self.told_apart(s, other) for s, row in self.weights.items() for other in row
        )

    def nearest(self, target: str) -> list[str]:
        """The nearest source, and those that may be as near."""
        row = {s: w for s, w in self.weights[target].items() if s not in self.targets}
        order = sorted(row, key=lambda site: -row[site])
        if not self.floors:
            return [site for site in order[:3] if row[site] >= row[order[0]] / 2]
        far, error = self.distances[target], self.errors[target]
        best = min(order, key=far.__getitem__)
        return [
            site
            for site in order
            if not self.told_apart(target, site)
            or far[site] - far[best] < 2 * hypot(error[site], error[best])
        ]

    @cached_property
    def sites(self) -> list[str]:
        return list(self.weights)

    @cached_property
    def matrix(self) -> NDArray[np.float64]:
        """`matrix[s, d]` is the weight that site s gives site d."""
        return np.array([[row.get(d, 0.0) for d in self.sites] for row in self.weights.values()])

    @cached_property
    def mean(self) -> NDArray[np.float64]:
        return (self.matrix + self.matrix.T) / 2

    @cached_property
    def network(self) -> "nx.Graph[int]":
        """Each site with its `MOST_NEIGHBOURS` strongest edges."""
        network: nx.Graph[int] = nx.empty_graph(len(self.sites))
        for s, row in enumerate(self.mean):
            nearest = np.argsort(-row, kind="stable")[:MOST_NEIGHBOURS].tolist()
            network.add_weighted_edges_from((s, d, float(row[d])) for d in nearest if row[d] > 0)
        return network

    @cached_property
    def communities(self) -> list[list[int]]:
        """Louvain's, seeded, largest first. They arrange the pictures, however loose they are."""
        found = [sorted(g) for g in nx.community.louvain_communities(self.network, seed=0)]
        return sorted(found, key=lambda group: (-len(group), group))

    @cached_property
    def groups(self) -> list[list[int]]:
        """The communities if they are clear, or else all sites as one."""
        inside = sum(self.mean[np.ix_(group, group)].sum() for group in self.communities)
        clear = inside >= LEAST_INSIDE * self.mean.sum()
        return self.communities if clear else [list(range(len(self.sites)))]

    def chained(self, members: list[int]) -> list[int]:
        """Some sites in an order that puts alike ones side by side."""
        rest = list(members)
        chain = [rest.pop(0)]
        while rest:
            ends = self.mean[np.ix_([chain[-1], chain[0]], rest)]
            at_front, nearest = divmod(int(ends.argmax()), len(rest))
            chain.insert(0 if at_front else len(chain), rest.pop(nearest))
        return chain

    def graphml(self) -> str:
        network = self.network.copy()
        for number, group in enumerate(self.groups, 1):
            for i in group:
                role = "target" if self.sites[i] in self.targets else "source"
                network.nodes[i].update(role=role, cluster=number)
        named = nx.relabel_nodes(network, dict(enumerate(map(visible, self.sites))))
        return "\n".join(nx.generate_graphml(named)) + "\n"
