"""Which steps get a close look. It costs some dozens of steps, so the gaps grow."""

from collections import Counter
from collections.abc import Hashable

_FIRST_GAP = 256


class Schedule:
    def __init__(self) -> None:
        self._doubts = Counter[Hashable]()
        self._samples = Counter[Hashable]()

    def is_due_for_doubt(self, key: Hashable) -> bool:
        """Inf or NaN that did no harm in one place is looked at again ever more seldom."""
        self._doubts[key] += 1
        return self._doubts[key].bit_count() == 1

    def is_due_for_sample(self, key: Hashable) -> bool:
        """Only a close look finds an overflow that ends in finite values."""
        count = self._samples[key]
        self._samples[key] += 1
        return count == 0 or (
            count >= _FIRST_GAP and count.bit_count() == 1 and count.bit_length() % 2 == 1
        )
