"""A monitoring server's settings and their requirements, written out for the `expert` tests of JSON and YAML."""

import random

from envhost_configdebug.documents.expert.plan import SystemPlan
from envhost_configdebug.documents.expert.systems import SYSTEMS
from envhost_configdebug.formats import expert_format

YAML = """\
x-defaults:
  frequent: &frequent
    every_seconds: 20
    give_up_ms: 10000
  relaxed: &relaxed
    every_seconds: 240
    give_up_ms: 120000
tsdb:
  retention_hours: 504
  growth_gib_per_day: 6
  volume_gib: 126
  snapshot_utc: "22:30"
remote_write:
  receiver_url: https://metrics.prod.example/push
  tenant_id: "0769"
  username: shop
  password_path: /vault/shop
scrape_targets:
  till:
    <<: *frequent
    address: till:1
  finder:
    <<: *frequent
    address: finder:1
  depot:
    <<: *relaxed
    address: depot:1
  post:
    <<: *relaxed
    address: post:1
alerts:
  Till: {metric: till_ratio, target: till, warn_above: 0.05, page_above: 0.2, samples: 12, muted: false}
  Depot: {metric: depot_ratio, target: depot, warn_above: 0.02, page_above: 0.17, samples: 8, muted: false}
receivers:
  money: {hook: /money, via: webhook}
  pager: {hook: /pager, via: webhook}
  queue: {hook: /queue, via: webhook}
routing:
  - {when: "level=page,area=checkout", send_to: money}
  - {when: level=page, send_to: pager}
  - {when: any, send_to: queue}
status_page:
  shows: [till, finder, post]
  outage_banner: "Follow #status"
  robots_txt: |
    User-agent: *
    Disallow: /old
"""
REQUIREMENTS = {
    "This is production, so every host that it calls is under": "prod.example",
    "Samples are kept locally for": "3 weeks",
    "The offset of local time from UTC, all year": "+07:00",
    "The database is snapshotted at, in local time": "05:30",
    "The long-term store knows us as tenant": "0769",
    "The long-term store's password is mounted at": "/vault/shop",
    "The checkout and the search are sampled": "3 times a minute",
    "The warehouse and the mailer are sampled every": "4 minutes",
    "The checkout runs at": "till:1",
    "The search runs at": "finder:1",
    "The warehouse runs at": "depot:1",
    "The mailer runs at": "post:1",
    "No alert may be": "muted",
    "The checkout's failures are measured by": "till_ratio",
    "The checkout warns when failures pass": "5 %",
    "The checkout pages when its success falls below": "80 %",
    "The checkout alerts once it has been failing for": "4 minutes",
    "The warehouse's failures are measured by": "depot_ratio",
    "The warehouse warns when failures pass": "2 %",
    "The warehouse pages when its success falls below": "83 %",
    "The warehouse alerts once it has been failing for": "32 minutes",
    "Every receiver is reached by": "webhook",
    "The payments team listens at": "/money",
    "The person on call listens at": "/pager",
    "The ticket system listens at": "/queue",
    "Pages about the checkout go to": "the payments team",
    "Other pages go to": "the person on call",
    "Everything else goes to": "the ticket system",
    "The public status page shows": "every service but the warehouse",
    "In an outage the page says": "Follow #status",
    "The page's robots.txt has the lines": "User-agent: *, Disallow: /old",
}
IN_PRODUCTION = "The file passes the schema. In production: "


def drawn(file_type, title):
    """A file for a kind of system, and the format that holds it to its schema and requirements."""
    format, plan = expert_format(file_type), SystemPlan(random.Random(title), "validation")
    SYSTEMS[title](plan)
    text = format.write_file(plan)
    return text, format.with_schema({"title": title, **plan.root.schema}).with_requirements(plan.requirements)


def monitoring(file_type):
    return drawn(file_type, "monitoring server")[1].with_requirements(REQUIREMENTS)
