"""Removes the blobs that nothing needs, and never one that something does. It takes no lock, and nobody waits for it.

A pass checks the store's `claims`, marks what the `roots` need, and then sweeps. A blob is removed in two phases:

1. One that is unneeded, and was last put over a grace period ago, is moved aside. It can still be read there.
2. A copy that has been aside for a grace period is deleted. If the blob is needed after all, it is first put back.

So a mistake in one pass costs nothing, such as missing a step that commits meanwhile, or moving a blob just as it is
put again. Each copy that is set aside has a name of its own, and is never deleted early, so two workers cannot undo
each other's care. A pass that fails or is killed leaves every blob readable.
"""

from envhost_worker.collector.collector import Collector

__all__ = ["Collector"]
