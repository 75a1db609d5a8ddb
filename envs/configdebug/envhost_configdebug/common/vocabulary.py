"""The vocabulary of generated `expert` files. The splits share no word, so memorised names do not help on `test`."""

import random
from collections.abc import Sequence
from typing import TypeVar

from envhost import Split

T = TypeVar("T")

_BRANDS = """acorn alder anvil arbor aspen badger basalt beacon bramble bronze canyon cinder clover cobalt comet copper
coral crane cypress dune eagle elm falcon fennel fern fjord flint gable geyser ginger glacier granite hazel heron hollow
iris ivory jasper kestrel lagoon larch laurel lichen linden lotus lynx magnet marble meadow mesa mistral nectar nickel
oasis olive onyx orchid osprey otter pepper pine plover poplar prairie quill raven reef ridge rowan saffron sage sierra
slate sorrel spruce summit tansy thistle timber topaz tundra umber valley velvet walnut willow wren yarrow zephyr
zinc"""
_SUBJECTS = """account address alert archive article auction audit badge balance basket booking budget calendar campaign
carrier claim comment contract coupon courier course credit customer delivery deposit device discount dispatch document
donation draft driver estimate event expense fare feedback flight forecast freight gallery grant incident inventory
invoice itinerary journal label lease lesson licence listing loan locker loyalty manifest member meter mortgage notice
offer order parcel patient payout payroll permit playlist podcast policy portfolio premium pricing profile quota quote
rating receipt recipe refund rental reservation review reward roster route salary schedule sensor shipment station
stock story supplier survey tariff tenant ticket timesheet transfer trip vehicle vendor venue voucher wallet warranty"""
_ROLES = """api backend broker checker collector console dispatcher engine exporter fetcher gateway handler importer
indexer keeper loader manager matcher monitor planner portal processor publisher reader relay renderer resolver runner
scanner sender server sorter syncer tracker viewer watcher worker writer builder cleaner"""
_PLACES: dict[Split, tuple[int, ...]] = {"train": (0, 1, 2), "validation": (3,), "test": (4,)}


def share(items: Sequence[T], split: Split) -> list[T]:
    """Returns the split's items. Of every five, three go to `train`, one to `validation` and one to `test`."""
    return [item for index, item in enumerate(items) if index % 5 in _PLACES[split]]


class NameGenerator:
    """Draws the names for one file. It never returns the same subject twice."""

    def __init__(self, rng: random.Random, split: Split) -> None:
        self._rng = rng
        self._roles = share(_ROLES.split(), split)
        self._subjects = share(_SUBJECTS.split(), split)
        rng.shuffle(self._subjects)
        self.brand = rng.choice(share(_BRANDS.split(), split))
        """A word such as `heron`."""
        self.project = f"{self.brand}-{self.subject()}"
        self.domain = f"{self.project}.example"

    def subject(self) -> str:
        """Returns an unused noun such as `invoice`. A file can draw twenty."""
        return self._subjects.pop()

    def role(self) -> str:
        """Returns a noun such as `exporter`."""
        return self._rng.choice(self._roles)

    def service(self) -> str:
        """Returns a name such as `invoice-exporter`. This uses up one subject."""
        return f"{self.subject()}-{self.role()}"
