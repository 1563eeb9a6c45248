"""A finite group of affine maps, closed from its generators."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import groupby

import torch
from torch import Tensor

from symred.errors import UserError

Map = Callable[[Tensor], Tensor]

MOST_ELEMENTS = 256
"""Well above the 48 of a cube. Generators that give more have usually been rounded."""
SAME_WITHIN = 1e-6
"""Two products are one element if they differ by this share: matrices typed to seven digits do."""


class FiniteGroup:
    """All products of the `generators`, which are affine maps of batches of states.

    Elements are numbered from the identity, 0, and told apart by what they do to `probe`: a
    batch of one generic state. `table[g, h]` is the element that applies h, then g.

    Example:
        >>> ring = FiniteGroup({"C": lambda x: x.roll(1, 1)}, torch.tensor([[1.0, 2, 4]]).double())
        >>> ring.names
        ['e', 'C', 'C^2']
    """

    def __init__(self, generators: Mapping[str, Map], probe: Tensor) -> None:
        self.generators = dict(generators)
        self.probe = probe
        self._words: list[tuple[str, ...]] = [()]
        self._products: dict[str, list[int]] = {name: [] for name in generators}
        self._close()

    def __len__(self) -> int:
        return len(self._words)

    @cached_property
    def names(self) -> list[str]:
        """Each element as a product of generators, the rightmost applied first."""
        powers = [[(name, len(list(run))) for name, run in groupby(w[::-1])] for w in self._words]
        return [" ".join(f"{s}^{n}" if n > 1 else s for s, n in word) or "e" for word in powers]

    @cached_property
    def table(self) -> Tensor:
        """The multiplication table, of shape (element, element)."""
        rows = []
        for word in self._words:
            row = torch.arange(len(self))
            for name in word:
                row = torch.tensor(self._products[name])[row]
            rows.append(row)
        return torch.stack(rows)

    @cached_property
    def inverse(self) -> Tensor:
        """The number of each element's inverse."""
        return self.table.argmin(1)

    @property
    def only_permutes(self) -> bool:
        """Whether every element only reorders the entries of a state and changes their signs."""
        return self._gathers is not None

    def powers(self, element: int) -> list[int]:
        """The identity, the element, its square and so on: the cyclic group that it generates."""
        powers = [0]
        while power := int(self.table[element, powers[-1]]):
            powers.append(power)
        return powers

    def act(self, element: int | Tensor, states: Tensor) -> Tensor:
        """Apply one element to all the states, or to each state its own."""
        if isinstance(element, int):
            if element and (permutation := self._permutations[element]):
                order, signs = permutation
                flat = states.flatten(1).index_select(1, order) * signs.to(states)
                return flat.view(states.shape)
            return self._act_by_word(element, states)
        if not (others := set(element.tolist()) - {0}):
            return states
        if self._gathers and states.is_cpu:
            orders, signs = (rows.index_select(0, element) for rows in self._gathers)
            return states.flatten(1).gather(1, orders).mul_(signs).view(states.shape)
        moved = states.clone()
        for g in others:
            rows = element == g
            moved[rows] = self.act(g, states[rows])
        return moved

    def act_linearly(self, element: int | Tensor, directions: Tensor) -> Tensor:
        """The action on time derivatives and other differences of states."""
        return self.act(element, directions) - self.act(element, torch.zeros_like(directions))

    def permuted(self, element: int, values: Tensor) -> Tensor:
        """Values at the entries, moved as the element moves those; unmoved if it mixes them."""
        if permutation := self._permutations[element]:
            return values.flatten(1).index_select(1, permutation[0]).view(values.shape)
        return values

    def images(self, states: Tensor) -> Tensor:
        """Every element applied to every state: (state, element, ...)."""
        return torch.stack([self.act(g, states) for g in range(len(self))], 1)

    def pull_back(self, functionals: Tensor) -> tuple[Tensor, Tensor]:
        """Weights (element, functional, size) and offsets of the maps x → f · g⁻¹x."""
        weights, offsets = [], []
        for g in self.inverse.tolist():
            with torch.enable_grad():
                origin = torch.zeros_like(functionals, requires_grad=True)
                values = (self.act(g, origin) * functionals).flatten(1).sum(1)
                weights.append(torch.autograd.grad(values.sum(), origin)[0].flatten(1))
            offsets.append(values.detach())
        return torch.stack(weights), torch.stack(offsets)

    def represented(self, matrices: Mapping[str, Tensor], size: int) -> Tensor | None:
        """Each element as a matrix on rows, from those of the generators that have one.

        The others act as the identity. None if the matrices do not multiply as the elements do.
        """
        found = torch.eye(size, dtype=torch.float64).repeat(len(self), 1, 1)
        own = {name: matrices.get(name, found[0]) for name in self.generators}
        for element, word in enumerate(self._words):
            for name in word:
                found[element] = found[element] @ own[name]
        holds = (torch.allclose(found @ own[n], found[g]) for n, g in self._products.items())
        return found if all(holds) else None

    def _act_by_word(self, element: int, states: Tensor) -> Tensor:
        for name in self._words[element]:
            states = self.generators[name](states)
        return states

    @cached_property
    def _permutations(self) -> list[tuple[Tensor, Tensor] | None]:
        """Each element as one gather with signs, if it is one: quicker than its whole word."""
        labels = torch.arange(1.0, self.probe.numel() + 1, dtype=torch.float64)
        found: list[tuple[Tensor, Tensor] | None] = []
        for g in range(len(self)):
            moved = self._act_by_word(g, labels.view(self.probe.shape)).flatten()
            order = (moved.abs().round().long() - 1).clamp(0, len(labels) - 1)
            gathered = self.probe.flatten()[order] * moved.sign()
            exact = torch.allclose(gathered, self._act_by_word(g, self.probe).flatten(), 0, 1e-12)
            found.append((order, moved.sign().float()) if exact else None)
        return found

    @cached_property
    def _gathers(self) -> tuple[Tensor, ...] | None:
        """The orders and the signs (element, entry), if all the elements have them."""
        found = [permutation for permutation in self._permutations if permutation]
        return (
            tuple(map(torch.stack, zip(*found, strict=True))) if len(found) == len(self) else None
        )

    def _close(self) -> None:
        images = [self.probe]
        # A few random projections identify an image without comparing whole states.
        seeded = torch.Generator().manual_seed(0)
        projections = torch.randn(self.probe.numel(), 4, generator=seeded, dtype=torch.float64)
        marks = self.probe.flatten(1) @ projections
        for word, image in zip(self._words, images, strict=False):  # Both grow as they are read.
            for name, generator in self.generators.items():
                moved = generator(image)
                mark = moved.flatten(1) @ projections
                distance, found = (marks - mark).norm(dim=1).min(0)
                if distance <= SAME_WITHIN * max(mark.norm(), math.sqrt(len(projections))):
                    self._products[name].append(int(found))
                    continue
                if len(images) == MOST_ELEMENTS:
                    raise UserError(
                        f"The generators do not close into a group of at most {MOST_ELEMENTS} "
                        "elements. Give shifts and matrices to full precision, and declare a "
                        "continuous shift under `translate`."
                    )
                self._products[name].append(len(images))
                self._words.append((*word, name))
                images.append(moved)
                marks = torch.cat([marks, mark])
        for name, products in self._products.items():
            if len(set(products)) < len(self):
                raise UserError(f"The generator {name} cannot be undone, so it is no symmetry.")
