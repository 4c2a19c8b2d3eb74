"""Taking samples in turn, so that a busy spell of the machine falls on every side of a ratio."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from benchmarks.contenders import Contender
from benchmarks.figures import Figure, NotMeasured

Sample = TypeVar("Sample")


@dataclass
class Contest(Generic[Sample]):
    samples: dict[Contender, list[Sample]] = field(default_factory=dict)
    failures: dict[Contender, NotMeasured] = field(default_factory=dict)

    def peer_figures(self, describe: Callable[[list[Sample]], str]) -> Iterator[Figure]:
        for contender, samples in self.samples.items():
            if failure := self.failures.get(contender):
                yield Figure(f"  {contender.name}", f"not measured: {failure}")
            elif contender.is_peer:
                yield Figure(f"  {contender.name}", describe(samples))


def contest(
    contenders: Sequence[Contender], sample: Callable[[Contender], Sample], *, repeats: int, peer_repeats: int
) -> Contest[Sample]:
    """A peer that fails drops out, and the others go on."""
    result: Contest[Sample] = Contest({contender: [] for contender in contenders})
    for repeat in range(repeats):
        for contender in contenders:
            if contender in result.failures or (contender.is_peer and repeat >= peer_repeats):
                continue
            try:
                result.samples[contender].append(sample(contender))
            except NotMeasured as failure:
                if not contender.is_peer:
                    raise
                result.failures[contender] = failure
                print(f"\n{contender.name}: {failure}\n{failure.output[-600:]}".rstrip(), file=sys.stderr)
    return result
