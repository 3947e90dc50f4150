"""Adding up the terms of each node's adjoint, in ways that keep the new nodes in few groups."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from autodiff.compiler.tape import Tape
from autodiff.core import catalogue
from autodiff.core.catalogue import add, div, mul

MOST_ADDITIONS = 4  # More terms than this for one parent, from one group, make a `dot`.


class Adjoints(dict[int, int]):
    """The node for each node's adjoint so far. Only the `varying` nodes get one."""

    def __init__(self, tape: Tape, varying: set[int]) -> None:
        self.tape, self.varying = tape, varying

    def add(self, parents: Iterable[int], terms: Iterable[int], domain: int) -> None:
        """Add a term to each parent. They come from children with the axes `domain`."""
        parents, terms = self._varying_only(list(parents), list(terms))
        firsts = dict(zip(parents, terms, strict=True))
        if len(firsts) < len(parents):
            self.add_products(parents, terms, [self.tape.one] * len(terms), domain)
            return
        tape = self.tape
        if domain and set(map(tape.domains.__getitem__, parents)) != {domain}:
            for parent, term in firsts.items():  # A parent outside a loop serves every turn.
                firsts[parent] = tape.total(domain & ~tape.domains[parent], term)
        if seen := list(filter(self.__contains__, parents)):
            earlier, later = (list(map(xs.__getitem__, seen)) for xs in (self, firsts))
            firsts.update(zip(seen, tape.apply_each(add, earlier, later), strict=True))
        self.update(firsts)

    def add_products(
        self, parents: Sequence[int], adjoints: Sequence[int], partials: Sequence[int], domain: int
    ) -> None:
        """Add adjoint × partial to each parent. A parent may come many times."""
        tape = self.tape
        parents, adjoints, partials = self._varying_only(parents, adjoints, partials)
        if len(set(parents)) == len(parents):
            self.add(parents, self._times_each(adjoints, partials), domain)
            return
        are_many = max(Counter(parents).values()) > MOST_ADDITIONS
        are_ones = set(partials) == {tape.one}
        terms = adjoints if are_many else self._times_each(adjoints, partials)
        places: dict[int, list[int]] = defaultdict(list)
        for place, parent in enumerate(parents):
            places[parent].append(place)
        totals = []
        for its in places.values():
            xs = list(map(terms.__getitem__, its))
            if not are_many:
                totals.append(tape.add_up(xs))
            elif are_ones:
                totals.append(tape.apply(catalogue.sum, *xs))
            else:
                totals.append(tape.apply(catalogue.dot, *xs, *map(partials.__getitem__, its)))
        self.add(places, totals, domain)

    def add_one(self, parent: int, term: int) -> None:
        """Add one term from a child that has no axis."""
        self[parent] = self.tape.apply(add, self[parent], term) if parent in self else term

    def times(self, adjoint: int, partial: int) -> int:
        """The node for adjoint × partial."""
        tape = self.tape
        if partial == tape.one:
            return adjoint
        if self._is_reciprocal(partial):  # One step, in place of two
            return tape.apply(div, adjoint, tape.operands[partial][1])
        return tape.apply(mul, adjoint, partial)

    def _times_each(self, adjoints: Sequence[int], partials: Sequence[int]) -> Sequence[int]:
        if set(partials) <= {self.tape.one}:
            return adjoints
        if all(map(self._is_reciprocal, partials)):
            return self.tape.apply_each(div, adjoints, [self.tape.operands[x][1] for x in partials])
        return self.tape.apply_each(mul, adjoints, partials)

    def _is_reciprocal(self, node: int) -> bool:
        return self.tape.ops[node] is div and self.tape.operands[node][0] == self.tape.one

    def _varying_only(self, parents: Sequence[int], *others: Sequence[int]) -> list[Any]:
        if self.varying.issuperset(parents):
            return [parents, *others]
        varies = list(map(self.varying.__contains__, parents))
        return [list(itertools.compress(nodes, varies)) for nodes in (parents, *others)]
