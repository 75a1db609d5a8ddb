"""Bills worked out by hand. A month is 730 hours."""

import csv

import pytest

from envhost_cloudarena.world import prices
from envhost_cloudarena.world.account import ARCHIVED, DELETED, STOPPED, Account, Change, Reservation, Resource, Usage
from envhost_cloudarena.world.billing import bill
from harness.tools import outside_data
from tests.cloudarena.accounts import machine


def month(resources, changes=None, reservations=()):
    return round(bill(Account(resources, (), reservations), changes or {}, hours=730), 2)


def test_a_stopped_instance_pays_for_its_volumes_and_a_terminated_one_leaves_them():
    resources = [
        machine("i", "m5.large", size_gb=20),
        Resource("v", "volume", type="gp2", size_gb=100, attached_to="i"),
    ]
    assert month(resources) == 81.68  # 0.096 * 730 + 20 * 0.08 + 100 * 0.10
    assert month(resources, {"i": STOPPED}) == 11.60
    assert month(resources, {"i": DELETED}) == 10.00
    assert month(resources, {"i": DELETED, "v": ARCHIVED}) == 5.00


def test_a_stopped_database_restarts_on_the_eighth_day():
    database = machine("db", "db.m5.large", size_gb=100)
    assert month([database]) == 136.33  # 0.171 * 730 + 100 * 0.115
    assert month([database], {"db": STOPPED}) == 107.60  # 0.171 * (730 - 168) + 11.50
    week, eight_days = (bill(Account([database]), {"db": STOPPED}, hours=24 * days) for days in (7, 8))
    assert round(week, 2) == 2.65  # 11.50 * 168 / 730
    assert round(eight_days, 2) == 7.13  # 11.50 * 192 / 730 + 0.171 * 24


def test_a_final_snapshot_is_billed_and_multi_az_doubles():
    database = machine("db", "db.m5.large", size_gb=100, multi_az=True)
    assert month([database]) == 272.66
    assert month([database], {"db": ARCHIVED}) == 9.50
    assert month([database], {"db": DELETED}) == 0


def test_a_reservation_bills_whether_it_is_used_or_not():
    reserved = [Reservation(type="m5.xlarge", usd_per_hour=0.12)]
    one, two = machine("a", "m5.xlarge"), machine("b", "m5.xlarge")
    assert month([one], {}, reserved) == 87.60  # 0.12 * 730
    assert month([one], {"a": DELETED}, reserved) == 87.60
    assert month([one], {"a": Change(type="m5.large")}, reserved) == 157.68  # 87.60 + 0.096 * 730
    assert month([one, two], {}, reserved) == 227.76  # 87.60 + 0.192 * 730
    assert month([one, two], {"a": DELETED}, reserved) == 87.60


def test_a_reservation_goes_to_the_database_that_runs_longest():
    reserved = [Reservation(type="db.m5.large", engine="mysql", usd_per_hour=0.1)]
    pair = [machine("a", "db.m5.large"), machine("b", "db.m5.large")]
    assert month(pair, {"a": STOPPED}, reserved) == 169.10  # 73 + 0.171 * 562


def test_t3_pays_for_surplus_credits():
    assert month([machine("i", "t3.large", cpu=30)]) == 60.74  # 0.0832 * 730
    assert month([machine("i", "t3.large", cpu=50)]) == 75.34  # + 20% of 2 vCPUs * 0.05 * 730
    # One of an m5.xlarge's four vCPUs is 50% of a t3.micro, which sustains 10%.
    assert month([machine("i", "m5.xlarge", cpu=25)], {"i": Change(type="t3.micro")}) == 36.79


def test_a_quiet_day_does_not_pay_for_a_busy_one():
    uneven = Resource("i", "instance", type="t3.large", usage=Usage([0, 60], [0, 60]))
    assert month([uneven]) == 71.69  # 60.736 + half of 30% of 2 vCPUs * 0.05 * 730


def test_gp2_beside_gp3():
    volume = {"id": "v", "kind": "volume", "size_gb": 2000}
    assert month([Resource(**volume, type="gp2")]) == 200
    assert month([Resource(**volume, type="gp2")], {"v": Change(type="gp3")}) == 160
    assert month([Resource(**volume, type="gp3", iops=6000)]) == 175  # + 3,000 * 0.005
    assert month([Resource(**volume, type="io1", iops=6000)]) == 640  # 250 + 6,000 * 0.065


@pytest.mark.parametrize(
    ("deleted", "gb"), [("", 150), ("a", 120), ("b", 145), ("c", 140), ("ab", 115), ("bc", 100), ("abc", 0)]
)
def test_a_chain_of_incremental_snapshots(deleted, gb):
    chain = [
        Resource("c", "snapshot", chain="v", size_gb=10, age_days=1),
        Resource("a", "snapshot", chain="v", size_gb=100, shared_gb=70, age_days=30),
        Resource("b", "snapshot", chain="v", size_gb=40, shared_gb=35, age_days=20),
    ]
    assert month(chain, dict.fromkeys(deleted, DELETED)) == round(gb * 0.05, 2)


def test_gateways_and_addresses():
    assert month([Resource("a", "address")]) == 3.65
    assert month([Resource("n", "nat_gateway", usage=Usage(activity=[24 * 1024]))]) == 65.70  # + 730 GB * 0.045
    assert month([Resource("l", "load_balancer", usage=Usage(activity=[50 * 86_400]))]) == 28.11  # + 2 LCUs


def rows(name):
    with outside_data("prices", name).open() as file:
        return list(csv.DictReader(file))


def test_machines_match_the_published_prices():
    published = {
        (row.get("engine"), row.get("instance_type") or row["instance_class"]): row
        for row in rows("ec2.csv") + rows("rds.csv")
    }
    assert published.keys() == {(engine, name) for engine, names in prices.MACHINES.items() for name in names}
    for (engine, name), row in published.items():
        ours = prices.MACHINES[engine][name]
        assert [ours.vcpus, ours.memory_gib, ours.usd_per_hour] == [
            float(row[column]) for column in ("vcpu", "memory_gib", "usd_per_hour")
        ], name
        assert ours.architecture == row.get("arch", ours.architecture)


def test_other_prices_match_the_published_ones():
    published = {row["item"]: float(row["usd"]) for row in rows("other.csv")}
    ours = {f"ebs_{type}": usd for type, usd in prices.VOLUME_GB_MONTH.items()} | {
        "ebs_gp3_iops_over_3000": prices.GP3_IOPS_MONTH,
        "ebs_io1_iops": prices.PROVISIONED_IOPS_MONTH,
        "ebs_snapshot": prices.SNAPSHOT_GB_MONTH,
        "nat_gateway": prices.NAT_HOUR,
        "nat_gateway_data": prices.NAT_GB,
        "alb": prices.BALANCER_HOUR,
        "alb_lcu": prices.BALANCER_UNIT_HOUR["alb"],
        "nlb_lcu": prices.BALANCER_UNIT_HOUR["nlb"],
        "public_ipv4_idle": prices.ADDRESS_HOUR,
        "rds_gp2_single_az": prices.DATABASE_GB_MONTH,
        "rds_extra_backup": prices.DATABASE_SNAPSHOT_GB_MONTH,
    }
    assert ours.items() <= published.items()
