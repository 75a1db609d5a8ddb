"""Converts the described AWS resources to fleet entries, and reports those that cannot be converted."""

import re
from collections.abc import Iterator
from typing import Any

from envhost_cloudarena.accounts.fleet.offers import is_known
from envhost_cloudarena.aws import outputs
from envhost_cloudarena.aws.export import Export
from envhost_cloudarena.aws.metrics import Metrics
from envhost_cloudarena.aws.report import Report
from envhost_cloudarena.world.account import HISTORY_DAYS, RECENT_DAYS, Kind
from envhost_cloudarena.world.prices import VOLUME_GB_MONTH

Entry = dict[str, Any]

_BALANCER_TYPES = {"application": "alb", "network": "nlb"}
_COPIED_FROM = "vol-ffffffff"
"""The volume that AWS names for every snapshot that is a copy."""
_PRICED_ZONES = re.compile(r"(us-east-1[a-z])?")
_DAY_S = 86_400


class Resources:
    """The fleet's `entries` by id, and their `links`. A link (a, b) means that a relies on b; either may be omitted."""

    def __init__(self, export: Export, metrics: Metrics, report: Report) -> None:
        self.entries: dict[str, Entry] = {}
        self.links: list[tuple[str, str]] = []
        self._export, self._metrics, self._report = export, metrics, report
        created = (each.Created.timestamp() for each in export.all(outputs.Described) if each.Created)
        self._now = max(metrics.end, max(created, default=0))
        self._instances()
        self._databases()
        self._balancers()
        self._gateways()
        self._volumes()
        self._addresses()
        self._images()
        self._snapshots()

    def _instances(self) -> None:
        for each in self._export.all(outputs.Instance):
            if each.State.Name != "terminated":
                self.links.append((each.id, each.ImageId))
            if each.State.Name != "running":
                self._report.leave_out(each.id, f"it is {each.State.Name}")
            elif each.InstanceLifecycle:
                self._report.leave_out(each.id, f"it is a {each.InstanceLifecycle} instance, and not billed on demand")
            elif self._can_be_simulated(each.id, None, each.InstanceType):
                group = next((tag.Value for tag in each.Tags if tag.Key == "aws:autoscaling:groupName"), "")
                self._add(each, "instance", type=each.InstanceType, autoscaling_group=_name(group), holds_data=True)
                self._check_zone(each.id, each.Placement.AvailabilityZone)
                self._expect(each.id, "any memory counts as enough", "mem_used_percent")
                self._expect(each.id, "only CPU tells whether it is in use", "NetworkIn", "NetworkOut")
                if each.Platform != "Linux/UNIX":
                    self._report.warn(each.id, f"it runs {each.Platform}, but has the price of Linux")

    def _databases(self) -> None:
        for each in self._export.all(outputs.Database):
            source = each.ReadReplicaSourceDBInstanceIdentifier
            self.links += [(replica, each.id) for replica in each.ReadReplicaDBInstanceIdentifiers]
            self.links.append((each.id, source))
            if each.DBInstanceStatus in ("stopped", "stopping", "deleting", "failed"):
                self._report.leave_out(each.id, f"it is {each.DBInstanceStatus}")
            elif self._can_be_simulated(each.id, each.Engine, each.DBInstanceClass):
                self._add(
                    each,
                    "database",
                    type=each.DBInstanceClass,
                    engine=each.Engine,
                    multi_az=each.MultiAZ,
                    size_gb=each.AllocatedStorage,
                    replica_of=source,
                    holds_data=not source,
                )
                self._check_zone(each.id, each.AvailabilityZone)
                self._expect(each.id, "any memory counts as enough", "FreeableMemory")
                self._expect(each.id, "only CPU tells whether it is in use", "DatabaseConnections")

    def _balancers(self) -> None:
        for each in self._export.all(outputs.Balancer):
            if each.Type not in _BALANCER_TYPES:
                self._report.leave_out(each.id, f"a {each.Type} load balancer is not simulated")
            elif not self._metrics.was_queried(each.id):
                self._report.leave_out(each.id, "without RequestCount or NewFlowCount it would pass for idle")
            else:
                self._add(each, "load_balancer", name=each.LoadBalancerName, type=_BALANCER_TYPES[each.Type])
        for classic in self._export.all(outputs.ClassicBalancer):
            self._report.leave_out(classic.id, "a classic load balancer is not simulated")
            self.links += [(classic.id, target.InstanceId) for target in classic.Instances]

    def _gateways(self) -> None:
        for each in self._export.all(outputs.NatGateway):
            if each.State != "available":
                self._report.leave_out(each.id, f"it is {each.State}")
            elif not self._metrics.has(each.id, "BytesOutToDestination", "BytesOutToSource"):
                self._report.leave_out(each.id, "without BytesOutToDestination it would pass for idle")
            else:
                self._add(each, "nat_gateway")

    def _volumes(self) -> None:
        """Add the volumes. A gp3 root volume that is deleted with its instance becomes that instance's `size_gb`."""
        roots = {
            device.Ebs.VolumeId: each.id
            for each in self._export.all(outputs.Instance)
            for device in each.BlockDeviceMappings
            if each.id in self.entries and device.DeviceName == each.RootDeviceName and device.Ebs.DeleteOnTermination
        }
        described = {each.id for each in self._export.all(outputs.Volume)}
        for volume in sorted(roots.keys() - described):
            self._report.warn(roots[volume], "its root volume was not described, and is not billed")
        for each in self._export.all(outputs.Volume):
            holders = [attachment.InstanceId for attachment in each.Attachments]
            if each.State not in ("available", "in-use"):
                self._report.leave_out(each.id, f"it is {each.State}")
            elif each.VolumeType not in VOLUME_GB_MONTH:
                self._report.leave_out(each.id, f"no price is known for a volume of type {each.VolumeType}")
            elif each.id in roots and each.VolumeType == "gp3":
                self.entries[roots[each.id]]["size_gb"] = each.Size
            else:
                iops = each.Iops if each.VolumeType in ("gp3", "io1", "io2") else None
                self._add(each, "volume", type=each.VolumeType, size_gb=each.Size, iops=iops, holds_data=True)
                self._attach(each.id, holders)
                self._check_zone(each.id, each.AvailabilityZone)
                if holders and not self._metrics.was_queried(each.id):
                    self._report.warn(each.id, "without VolumeReadOps and VolumeWriteOps, any IOPS count as enough")

    def _addresses(self) -> None:
        gateways = {
            address.AllocationId: each.id
            for each in self._export.all(outputs.NatGateway)
            for address in each.NatGatewayAddresses
            if each.State not in ("deleted", "failed")
        }
        for each in self._export.all(outputs.Address):
            self._add(each, "address", name=each.PublicIp)
            holder = each.InstanceId or gateways.get(each.id) or each.NetworkInterfaceId
            self._attach(each.id, [holder] if holder else [])

    def _images(self) -> None:
        for each in self._export.all(outputs.Image):
            self._add(each, "image", name=each.Name)
            if each.Public:
                self.links.append(("the public", each.id))
            if each.LastLaunchedTime and self._now - each.LastLaunchedTime.timestamp() < HISTORY_DAYS * _DAY_S:
                self.links.append(("a recent launch", each.id))

    def _snapshots(self) -> None:
        """Add each volume's newest snapshot. AWS reports full sizes, so the cost of older snapshots is unknown."""
        images: dict[str, list[str]] = {}
        for image in self._export.all(outputs.Image):
            for device in image.BlockDeviceMappings:
                images.setdefault(device.Ebs.SnapshotId, []).append(image.id)
        volumes = set()
        for each in sorted(self._billed_snapshots(), key=self._age_s):
            if each.VolumeId in volumes:
                self._report.leave_out(each.id, "its volume has a newer snapshot, and AWS does not say what each adds")
                continue
            if each.VolumeId not in ("", _COPIED_FROM):
                volumes.add(each.VolumeId)
            written = each.FullSnapshotSizeInBytes
            size_gb = each.VolumeSize if written is None else round(written / 2**30, 2)
            self._add(each, "snapshot", size_gb=size_gb, holds_data=each.id not in images)
            self._attach(each.id, images.get(each.id, []))

    def _billed_snapshots(self) -> Iterator[outputs.Snapshot]:
        for each in self._export.all(outputs.Snapshot):
            if each.OwnerAlias in ("amazon", "aws-marketplace"):
                self._report.leave_out(each.id, f"it belongs to {each.OwnerAlias}; pass --owner-ids self")
            elif each.State != "completed":
                self._report.leave_out(each.id, f"it is {each.State}")
            elif each.StorageTier != "standard":
                self._report.leave_out(each.id, f"the {each.StorageTier} tier is not simulated")
            else:
                yield each

    def _can_be_simulated(self, id: str, engine: str | None, type: str) -> bool:
        if not is_known(engine, type, self._export.prices):
            name = f"{type} for {engine}" if engine else type
            self._report.leave_out(id, f'no price is known for {name}; add a file with your own "prices"')
            return False
        if not self._metrics.has(id, "CPUUtilization"):
            self._report.leave_out(id, "without data points of CPUUtilization it would pass for idle")
            return False
        if self._metrics.days(id) < RECENT_DAYS - 1:
            self._report.warn(id, f"CPUUtilization covers under {RECENT_DAYS} days, which are taken to repeat")
        return True

    def _expect(self, id: str, otherwise: str, *metrics: str) -> None:
        if not self._metrics.has(id, *metrics):
            self._report.warn(id, f"without {' and '.join(metrics)}, {otherwise}")

    def _check_zone(self, id: str, zone: str) -> None:
        if not _PRICED_ZONES.fullmatch(zone):
            self._report.warn(id, "it is not in us-east-1, whose prices apply unless you give your own")

    def _attach(self, id: str, holders: list[str]) -> None:
        self.links += [(holder, id) for holder in holders]
        if holders:
            self.entries[id]["attached_to"] = holders[0]

    def _age_s(self, described: outputs.Described) -> float:
        return self._now - described.Created.timestamp() if described.Created else 0

    def _add(self, described: outputs.Described, kind: Kind, name: str = "", **fields: Any) -> None:
        tags = {key: tag.Value for tag in described.Tags if (key := _name(tag.Key)) and not key.startswith("aws:")}
        name = _name(tags.pop("Name", name))
        fields |= {"age_days": int(self._age_s(described) // _DAY_S), "tags": tags}
        entry = {"id": described.id, "kind": kind, "name": name, **fields}
        self.entries[described.id] = {key: value for key, value in entry.items() if value or key == "size_gb"}


def _name(text: str) -> str:
    """Trim and shorten a name, because AWS allows longer names than a fleet does, and surrounding spaces."""
    return " ".join(text.split())[:200].strip()
