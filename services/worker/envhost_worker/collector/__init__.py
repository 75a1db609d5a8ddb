"""The blob store's garbage collector. It takes no lock, and nothing waits for it.

A pass checks the store's `claims`, marks the blobs that the `roots` need, and then sweeps. An unneeded blob is removed
in two phases:

1. If it was last put more than a grace period ago, it is moved aside. It can still be read there.
2. Once it has been aside for a grace period, it is deleted. If it is needed after all, it is first copied back.

A mistake in one pass is therefore harmless, such as missing a step that commits meanwhile, or moving a blob just as it
is put again. Each copy that is set aside has a unique name, and is never deleted early, so two workers can safely
collect at once. A pass that fails or is killed leaves every blob readable.
"""

from envhost_worker.collector.collector import Collector

__all__ = ["Collector"]
