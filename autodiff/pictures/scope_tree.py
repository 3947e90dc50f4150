"""The scopes of one graph, as a tree, and the names that their owners give to its leaves."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from autodiff.core.value import Value
from autodiff.functions.scopes import Owner, Path, path_of
from autodiff.output.notation import printable


@dataclass(eq=False)
class Branch:
    """All the times that one scope was entered in one place.

    Attributes:
        name: What the code called it.
        title: What a picture calls it. No two branches side by side have the same.
        line: The branches that lead to it, and itself last. The tree's root is in no line.
    """

    name: str
    title: str
    owner: Owner | None = None
    line: tuple[Branch, ...] = ()
    children: dict[tuple[str, int], Branch] = field(default_factory=dict)

    @property
    def address(self) -> str:
        """The titles that lead to it, as in `Block 2/attention`."""
        return "/".join(branch.title for branch in self.line)

    def descendants(self) -> Iterator[Branch]:
        """The branches inside it, each before its own."""
        for child in self.children.values():
            yield child
            yield from child.descendants()


class ScopeTree:
    """Where each operation of a graph was made.

    Attributes:
        root: The branch of what is in no scope.
        branch_of: Each operation's innermost branch.
        leaf_names: The names of the leaves that have no label, but have an owner.
        tables: For a leaf whose holder made no node, as an embedding makes none, a branch for that.
    """

    def __init__(self, nodes: Sequence[Value]) -> None:
        self.root = Branch("", "")
        self.branch_of: dict[Value, Branch] = {}
        path: Path = ()
        branch = self.root
        for node in nodes:
            if node.op is not None:
                if (its_path := path_of(node)) is not path:
                    path, branch = its_path, self._grow(its_path)
                self.branch_of[node] = branch
        names, holders = self._ask_owners()
        self._give_titles(names)
        self.leaf_names: dict[Value, str] = {}
        taken = {str(node.label) for node in nodes} if names else set()
        for node in nodes:
            name = names.get(id(node))
            if name and not node.label and name not in taken:
                taken.add(name)
                self.leaf_names[node] = printable(name)
        self.tables = self._tables(names, holders)

    def naming(self, otherwise: Callable[[Value], str]) -> Callable[[Value], str]:
        """The function that names a node: as its owner does, or else as `otherwise` does."""
        return lambda node: self.leaf_names.get(node) or otherwise(node)

    def find(self, name: str) -> Branch | None:
        """The first branch with this address, or this end of one; or else with this name."""
        branches = list(self.root.descendants())
        found = [branch for branch in branches if branch.address == name]
        found += [branch for branch in branches if branch.address.endswith(f"/{name}")]
        found += [branch for branch in branches if branch.name == name]
        return found[0] if found else None

    def _grow(self, path: Path) -> Branch:
        branch = self.root
        for scope in path:
            key = scope.name, id(scope.owner)  # An object has one weak reference.
            if key not in branch.children:
                owner = scope.owner() if scope.owner else None
                child = branch.children[key] = Branch(scope.name, scope.name, owner)
                child.line = (*branch.line, child)
            branch = branch.children[key]
        return branch

    def _ask_owners(self) -> tuple[dict[int, str], dict[int, object]]:
        """The name and the holder of each thing, by its id. An owner speaks for those inside it."""
        names: dict[int, str] = {}
        holders: dict[int, object] = {}
        counts = Counter[str]()
        for branch in self.root.descendants():
            if branch.owner is not None and id(branch.owner) not in names:
                names[id(branch.owner)] = ""
                for thing, name, holder in branch.owner.names_of_parts(counts):
                    names.setdefault(id(thing), name)
                    holders.setdefault(id(thing), holder)
        return names, holders

    def _tables(self, names: dict[int, str], holders: dict[int, object]) -> dict[Value, Branch]:
        at_work = {id(branch.owner) for branch in self.root.descendants()}
        branches: dict[str, Branch] = {}
        tables = {}
        for leaf in self.leaf_names:
            holder = holders[id(leaf)]
            if id(holder) not in at_work:
                kind = type(holder).__name__
                title = names.get(id(holder)) or kind
                tables[leaf] = branches.setdefault(title, Branch(kind, title))
        return tables

    def _give_titles(self, names: dict[int, str]) -> None:
        for parent in (self.root, *self.root.descendants()):
            children = parent.children.values()
            for child in children:
                child.title = names.get(id(child.owner)) or child.name
            totals, seen = Counter(child.title for child in children), Counter[str]()
            for child in children:
                seen[child.title] += 1
                if totals[child.title] > 1:
                    child.title += f" {seen[child.title]}"
