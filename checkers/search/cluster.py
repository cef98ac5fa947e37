"""The seen set, split across Ray actors. Each is an ordinary `Seen` that holds the keys which hash to it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from checkers.core.remote import Worker, connected, this_worker, usage
from checkers.search import keys as K
from checkers.search.keys import Keys
from checkers.search.limits import CutShort
from checkers.search.seen import Seen

_IN_FLIGHT = 32  # offers sent but not yet taken; more would only pile up in Ray's object store
_FETCH = 1 << 20
_PATIENCE = 5  # seconds; after Ctrl-C a worker may still be closing a level


class Shard:
    def __init__(self) -> None:
        self._seen = Seen()
        self._reading: Iterator[Keys] = iter(())

    def offer(self, keys: Keys) -> None:
        self._seen.offer(keys.copy())  # the original pins a buffer of the object store

    def close_level(self) -> int:
        return self._seen.close_level()

    def read(self, depth: int, restart: bool) -> Keys | None:
        if restart:
            self._reading = self._seen.level(depth, _FETCH)
        return next(self._reading, None)

    def count(self) -> int:
        return len(self._seen)

    def worker(self) -> Worker:
        return this_worker()


class Cluster:
    def __init__(self, ray: Any) -> None:
        nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"]]
        # Left to itself, Ray may put actors that ask for no CPU on one node.
        places = [ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False) for node in nodes]
        places *= 2 if len(places) == 1 else 1
        # A restarted actor would come back empty, and states would be lost or counted twice.
        actor = ray.remote(num_cpus=0, max_restarts=0)(Shard)
        self._ray, self.shards = ray, [actor.options(scheduling_strategy=place).remote() for place in places]
        self._offers: list[Any] = []
        self._depth = -1
        self.counts = [0] * len(places)

    def offer(self, keys: Keys) -> None:
        owners = (K.mix(keys[0]) >> np.uint64(32)) * np.uint64(len(self.shards)) >> np.uint64(32)
        self._offers += [shard.offer.remote(K.pick(keys, owners == n)) for n, shard in enumerate(self.shards)]
        self._get(self._offers[:-_IN_FLIGHT])
        del self._offers[:-_IN_FLIGHT]

    def close_level(self) -> int:
        self._get(self._offers)
        self._offers.clear()
        sizes = self._get([shard.close_level.remote() for shard in self.shards])
        self.counts = [count + size for count, size in zip(self.counts, sizes, strict=True)]
        self._depth += 1
        if self._get([shard.count.remote() for shard in self.shards]) != self.counts:
            raise CutShort("a Ray worker lost some of its states")
        return sum(sizes)

    def close_narrow_level(self, keys: Collection[int]) -> list[int]:
        self.offer(K.as_set(K.from_ints(keys)))
        self.close_level()
        return [key for batch in self.level(self._depth, _FETCH) for key in K.to_ints(batch)]

    def level(self, depth: int, size: int) -> Iterator[Keys]:
        for shard in self.shards:
            restart = True
            while (keys := self._get([shard.read.remote(depth, restart)])[0]) is not None:
                yield from (keys[:, at : at + size] for at in range(0, keys.shape[1], size))
                restart = False

    def only_state(self, depth: int) -> None:
        return None

    def workers(self) -> Iterator[Worker]:
        """Those that still answer."""
        for shard in self.shards:
            with suppress(self._ray.exceptions.RayError):
                yield self._ray.get(shard.worker.remote(), timeout=_PATIENCE)

    def _get(self, references: list[Any]) -> list[Any]:
        try:
            return list(self._ray.get(references))
        except self._ray.exceptions.RayError as error:
            raise CutShort(f"a Ray worker was lost ({type(error).__name__})") from error


@contextmanager
def cluster(address: str, notes: list[str], details: dict[str, Any]) -> Iterator[Cluster]:
    """A store on the Ray cluster at `address`, or on a new one if that is "local". It reports the split."""
    with connected(address) as ray:
        store = Cluster(ray)
        try:
            yield store
        finally:
            details |= {"states_per_worker": store.counts, "ray_workers": list(store.workers())}
            notes.append(f"Ray workers held {' + '.join(f'{count:,}' for count in store.counts)} states")
            notes += usage(details["ray_workers"])
            notes.append("steps, traces and liveness ran in this process, and only it is under the memory limit")
            for shard in store.shards:
                ray.kill(shard)
