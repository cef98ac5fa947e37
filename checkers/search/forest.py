"""Decision trees that remember what Python answered, and give those answers for whole batches of states.

There is a tree for each question, such as "what does this source offer?". An inner node reads one slot. A fork
goes on into several subtrees at once, and a leaf is a number that means something to whoever asked. Where a
tree has no branch yet, Python is run on one watched state, and what it read becomes the branch.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import copy, deepcopy

import numpy as np
from attrs import Factory, define

from checkers.search.arrays import Growing, Lookup
from checkers.search.codec import Codec
from checkers.search.keys import Ints

MISSING, NOTHING = 0, 1  # nodes with a fixed meaning; leaf n is the node ~n
FORK = -1  # in place of a slot
ROOT = 0  # in place of a branch
MAX_SHORTCUT_BITS = 18
_MAX_AXES = 4


@define
class Answer:
    """After reading the slots `reads`, all of `leaves` and `parts`. Part `n` can be asked for alone."""

    reads: list[int]
    leaves: Sequence[int] = ()
    parts: "Sequence[Answer]" = ()


# (the branch to be grown or ROOT, question, part or -1 for all, the numbers of a state's slots) -> its answer
Oracle = Callable[[int, int, int, list[int]], Answer]


@define(eq=False)
class Descent:
    """A batch of states on its way down some trees, and the pairs of a state and a leaf that it has reached."""

    columns: Ints
    questions: Sequence[int]
    reached: list[tuple[Ints, Ints]] = Factory(list)


@define
class _Shortcut:
    """For each combination of the slots that a tree reads first, the node that it leads to."""

    widths: dict[int, int]
    nodes: Ints
    fruitful: Ints
    grown: int  # the size of the tree when this was made
    uses: int = 0


class Forest:
    def __init__(self, codec: Codec, oracle: Oracle, impure: Callable[[int], Exception]) -> None:
        self._codec, self._oracle, self._impure = codec, oracle, impure
        self.clear()

    def clear(self) -> None:
        # For each node: its slot, part and depth; or for a fork, its first child in `_children` and their count.
        self._slot, self._what, self._count = Growing(np.int64), Growing(np.int32), Growing(np.int32)
        self._question, self._children = Growing(np.int32), Growing(np.int64)
        self._branches = Lookup()
        self._roots: dict[int, int] = {}
        self._depths: dict[int, dict[int, int]] = {}  # for each tree, how early it reads each slot
        self._grown: dict[int, int] = {}
        self._shortcuts: dict[int, _Shortcut] = {}
        for _ in (MISSING, NOTHING):
            self._node(0, FORK, 0, 0)

    def __len__(self) -> int:
        return self._slot.size

    def without(self, branches: Iterable[tuple[int, int]]) -> "Forest":
        """A copy that has yet to learn these branches, each given with its question."""
        forest = copy(self)
        for name in ("_slot", "_what", "_count", "_question", "_children", "_branches", "_roots", "_depths", "_grown"):
            setattr(forest, name, deepcopy(getattr(self, name)))
        forest._shortcuts = dict(self._shortcuts)
        for question, branch in branches:
            forest._shortcuts.pop(question, None)
            if branch == ROOT:
                forest._roots.pop(question, None)
            else:
                forest._branches[branch] = MISSING
        forest._flush()
        return forest

    def ask(self, descent: Descent) -> None:
        """Take a batch to its leaves."""
        for question in descent.questions:
            if question not in self._roots:
                numbers = descent.columns[:, 0].tolist()
                self._roots[question] = self._grow(question, -1, self._oracle(ROOT, question, -1, numbers), 0, numbers)
                self._flush()
            self._refresh_shortcut(question, descent.columns.shape[1])
        states, nodes = self._descend(descent, *self._start(descent))
        while nodes.size:
            self._learn(descent.columns, states, nodes)
            states, nodes = self._descend(descent, states, nodes)

    def _descend(self, descent: Descent, states: Ints, nodes: Ints) -> tuple[Ints, Ints]:
        """Take pairs of a state and a node down as far as the trees reach. Gives the pairs that lack a branch."""
        size, flat = descent.columns.shape[1], descent.columns.reshape(-1)
        stalled = [(states[:0], nodes[:0])]
        while nodes.size:
            if nodes.min() <= NOTHING:
                leaves, inner = np.flatnonzero(nodes < 0), np.flatnonzero(nodes > NOTHING)
                descent.reached.append((states.take(leaves), ~nodes.take(leaves)))
                states, nodes = states.take(inner), nodes.take(inner)
            slots, forked = self._slot.array.take(nodes), stalled[0]
            if (forks := np.flatnonzero(slots == FORK)).size:
                forked, inner = self._fork(states.take(forks), nodes.take(forks)), np.flatnonzero(slots != FORK)
                states, nodes, slots = states.take(inner), nodes.take(inner), slots.take(inner)
            slots *= size
            slots += states
            children = self._branches.get(nodes << 32 | flat.take(slots))
            missing = np.flatnonzero(children == MISSING)
            stalled.append((states.take(missing), nodes.take(missing)))
            nodes = children
            if forks.size:
                states, nodes = np.concatenate([states, forked[0]]), np.concatenate([nodes, forked[1]])
        states, nodes = map(np.concatenate, zip(*stalled, strict=True))
        return states, nodes

    def _start(self, descent: Descent) -> tuple[Ints, Ints]:
        """Take the shortcuts. Most lead straight to a leaf, or to nothing."""
        onward = [(np.empty(0, np.int64),) * 2]
        lows, highs = descent.columns.min(axis=1).tolist(), descent.columns.max(axis=1).tolist()
        for question in descent.questions:
            shortcut = self._shortcuts[question]
            # Neighbours in sorted order agree on many slots, so a tree is often known to be barren for them all.
            bounds = tuple(slice(lows[slot], highs[slot] + 1) for slot in shortcut.widths)[:_MAX_AXES]
            shape = [1 << width for width in shortcut.widths.values()][:_MAX_AXES]
            if not shortcut.fruitful.reshape(*shape, -1)[bounds].any():
                continue
            kind = descent.columns.dtype if len(shortcut.nodes) <= 1 << 16 else np.uint32
            index = np.zeros(descent.columns.shape[1], kind)
            for slot, width in shortcut.widths.items():
                if width:
                    index <<= width
                    index |= descent.columns[slot]
            index = index.astype(np.int64)
            states = shortcut.fruitful.take(index).nonzero()[0]
            if states.size:
                nodes = shortcut.nodes.take(index.take(states))
                if nodes.max() < 0:
                    descent.reached.append((states, ~nodes))
                else:
                    onward.append((states, nodes))
        states, nodes = map(np.concatenate, zip(*onward, strict=True))
        return states, nodes

    def _fork(self, states: Ints, nodes: Ints) -> tuple[Ints, Ints]:
        counts = self._count.array.take(nodes)
        offsets = self._what.array.take(nodes) - (counts.cumsum() - counts)
        children = offsets.repeat(counts)
        return states.repeat(counts), self._children.array.take(children + np.arange(len(children)))

    def _learn(self, columns: Ints, states: Ints, nodes: Ints) -> None:
        branches, first = np.unique(nodes << 32 | columns[self._slot.array[nodes], states], return_index=True)
        facts = [each.array[nodes[first]].tolist() for each in (self._question, self._what, self._count, self._slot)]
        witnesses = columns.T[states[first]]
        for branch, row, question, part, depth, slot in zip(branches.tolist(), witnesses, *facts, strict=True):
            numbers = row.tolist()
            answer = self._oracle(branch, question, part, numbers)
            if answer.reads[depth : depth + 1] != [slot]:
                raise self._impure(question)
            self._branches[branch] = self._grow(question, part, answer, depth + 1, numbers)
        self._flush()

    def _grow(self, question: int, part: int, answer: Answer, known: int, numbers: list[int]) -> int:
        """The subtree for an answer, below the `known` reads that the tree has already."""
        reads = answer.reads
        children = [~leaf for leaf in answer.leaves]
        children += [self._grow(question, n, each, len(reads), numbers) for n, each in enumerate(answer.parts)]
        children = [child for child in children if child != NOTHING]
        node = children[0] if children else NOTHING
        if len(children) > 1:
            node = self._node(question, FORK, self._children.size, len(children))
            for child in children:
                self._children.append(child)
        depths = self._depths.setdefault(question, {})
        for depth in range(len(reads) - 1, known - 1, -1):
            slot, child = reads[depth], node
            node = self._node(question, slot, part, depth)
            self._branches[node << 32 | numbers[slot]] = child
            depths[slot] = min(depth, depths.get(slot, depth))
        self._grown[question] = self._grown.get(question, 0) + 1
        return node

    def _node(self, question: int, slot: int, what: int, count: int) -> int:
        self._question.append(question)
        self._what.append(what)
        self._count.append(count)
        return self._slot.append(slot)

    def _flush(self) -> None:
        for each in (self._slot, self._what, self._count, self._question, self._children, self._branches):
            each.flush()

    def _refresh_shortcut(self, question: int, uses: int) -> None:
        """An old shortcut only stops short, so it is made anew once it has earned that, or a slot has widened."""
        bits, old = self._codec.bits, self._shortcuts.get(question)
        if old and all(len(bits[slot]) == width for slot, width in old.widths.items()):
            old.uses += uses
            outdated = old.grown != self._grown[question] or len(old.widths) < len(self._depths[question])
            if not outdated or old.uses < max(4 * len(old.nodes), 4096):
                return
        room = min(MAX_SHORTCUT_BITS, max(uses, old.uses // 4 if old else 0).bit_length())
        widths = {}
        for slot in sorted(self._depths[question], key=self._depths[question].__getitem__):
            if len(bits[slot]) > room:
                break
            widths[slot] = len(bits[slot])
            room -= widths[slot]
        if old and old.grown == self._grown[question] and old.widths == widths:
            old.uses = 0
            return
        shifts, masks, used = np.full(len(bits) + 1, -1), np.zeros(len(bits) + 1, np.int64), 0
        for slot, width in reversed(widths.items()):
            shifts[slot], masks[slot], used = used, (1 << width) - 1, used + width
        nodes = np.full(1 << used, self._roots[question], np.int64)
        moving = np.arange(len(nodes))
        while (moving := moving[shifts[self._slot.array[nodes[moving].clip(0)]] >= 0]).size:
            slots = self._slot.array[nodes[moving]]
            children = self._branches.get(nodes[moving] << 32 | moving >> shifts[slots] & masks[slots])
            moving = moving[children != MISSING]
            nodes[moving] = children[children != MISSING]
        self._shortcuts[question] = _Shortcut(widths, nodes, nodes != NOTHING, self._grown[question])
