"""A monitoring server: scrape targets, alerts, receivers, and routes that match on labels."""

from envhost_configdebug.documents.expert.plan import Section, SystemPlan, about, staging


def describe(plan: SystemPlan) -> None:
    zone = plan.zone()
    _database(plan, zone)
    targets = _targets(plan, zone)
    _alerts(plan, targets)
    _routing(plan, _receivers(plan, zone))
    _status_page(plan, targets)


def _database(plan: SystemPlan, zone: str) -> None:
    database = plan.root.section("tsdb")
    database.free(data_dir=f"/data/{plan.names.project}")
    weeks = plan.need("Samples are kept locally for", plan.rng.randint(2, 12), "weeks")
    seen = ("graphs end sooner than agreed", "old samples are never dropped on time")
    kept = database.rule("retention_hours", weeks * 168, seen, wrong_unit=[weeks * 7, weeks * 24])
    daily = database.given("growth_gib_per_day", plan.rng.randint(2, 19))
    seen = ("compaction failed: no space left on device", "the volume is billed for space that is never used")
    formula = about("growth_gib_per_day for each day of retention")
    database.rule("volume_gib", daily * weeks * 7, seen, formula, stale_total=[daily * (weeks - 1) * 7, daily * weeks])
    plan.daily(
        database, "snapshot_utc", "The database is snapshotted at", "queries slow down at the wrong hour each day"
    )
    remote = plan.root.section("remote_write")
    url = f"https://metrics.{zone}/push"
    remote.rule("receiver_url", url, "the long-term graphs have no new samples", wrong_environment=staging(url))
    tenant = plan.need("The long-term store knows us as tenant", f"0{plan.rng.randint(100, 999)}")
    remote.rule("tenant_id", tenant, "remote write: 403 unknown tenant")
    remote.free(username=plan.names.service())
    secret = plan.need("The long-term store's password is mounted at", f"/vault/{plan.names.subject()}")
    remote.companion("password_path", secret, "remote write: 401 Unauthorized", of="username")
    remote.rival("bearer_token_path", f"/vault/{plan.names.brand}-token", of="username")
    plan.misplace(kept, remote)


def _targets(plan: SystemPlan, zone: str) -> list[Section]:
    often = plan.need("The checkout and the search are sampled", plan.pick(2, 3, 4, 6), "times a minute")
    seldom = plan.need("The warehouse and the mailer are sampled every", plan.rng.randint(2, 5), "minutes")
    targets, found = plan.root.section("scrape_targets"), []
    for role in ("checkout", "search", "warehouse", "mailer"):
        address = plan.need(f"The {role} runs at", f"{plan.names.subject()}.{zone}:{plan.rng.randint(9100, 9900)}")
        target, is_busy = targets.entry(plan.names.service(), address=address), role in ("checkout", "search")
        every = 60 // often if is_busy else seldom * 60
        seen = (f"{address} is scraped too often", f"the graphs of {address} are too coarse")
        wrong = [often if is_busy else seldom, every * 1000]
        target.rule("every_seconds", every, seen, wrong_unit=wrong)
        target.rule(
            "give_up_ms", every * 500, f"scrapes of {address} end at the wrong time", about("Half the interval")
        )
        target.shares("frequent" if is_busy else "relaxed", "every_seconds", "give_up_ms")
        found.append(target)
    return found


def _alerts(plan: SystemPlan, targets: list[Section]) -> None:
    plan.need("No alert may be", "muted")
    alerts, names = plan.root.section("alerts"), [each.name for each in targets]
    for role, target in (("checkout", targets[0]), ("warehouse", targets[2])):
        metric = plan.need(f"The {role}'s failures are measured by", f"{plan.names.subject()}_failure_ratio")
        alert = alerts.entry(f"{plan.names.subject().title()}Failing", metric=metric)
        alert.rule("target", target.name, f"the query for {metric} returns no data", wrong_reference=names)
        warn = plan.need(f"The {role} warns when failures pass", plan.rng.randint(2, 6), "%")
        page = plan.need(f"The {role} pages when its success falls below", plan.rng.randint(80, 92), "%")
        seen = (f"somebody is paged over a harmless level of {metric}", f"nobody was paged in an outage of the {role}")
        off = f"the {role} warns at the wrong level"
        early = alert.rule("warn_above", warn / 100, off, {"maximum": 1}, out_of_range=[warn])
        late = alert.rule("page_above", (100 - page) / 100, seen, {"maximum": 1}, wrong_unit=[page / 100])
        plan.swap(early, late)
        drawn = plan.rng.randint(3, 8) * max(target.data["every_seconds"] // 60, 1)
        minutes = plan.need(f"The {role} alerts once it has been failing for", drawn, "minutes")
        samples = minutes * 60 // target.data["every_seconds"]
        seen = (f"{alert.name} fires on every blip", f"{alert.name} fired long after customers noticed")
        keywords = about("The time for which it must fail / its target's interval")
        streak = alert.rule("samples", samples, seen, keywords, stale_total=[minutes, samples * 2])
        plan.cover(streak, 1, alert.rule("muted", False, f"the {role} failed all night, and no alert came"), True)


def _receivers(plan: SystemPlan, zone: str) -> list[Section]:
    plan.need("Every receiver is reached by", "webhook")
    receivers, found = plan.root.section("receivers"), []
    for role in ("The payments team", "The person on call", "The ticket system"):
        hook = plan.need(f"{role} listens at", f"https://hooks.{zone}/{plan.rng.getrandbits(24):06x}")
        receiver = receivers.entry(f"{plan.names.subject()}-desk", hook=hook)
        receiver.variant("via", "webhook", f"nothing is posted to {hook}", webhook="hook", email="mailbox", sms="phone")
        receiver.free(resend_minutes=5 * plan.rng.randint(2, 48))
        found.append(receiver)
    return found


def _routing(plan: SystemPlan, receivers: list[Section]) -> None:
    plan.need("Pages about the checkout go to", "the payments team")
    plan.need("Other pages go to", "the person on call")
    plan.need("Everything else goes to", "the ticket system")
    matchers, names = ["level=page,area=checkout", "level=page", "any"], [each.name for each in receivers]
    seen = "one receiver gets alerts that are another's, which gets none"
    routes = plan.root.ordered("routing", "An alert takes the first route that matches", "when", matchers, seen)
    for route, name, matcher in zip(routes, names, matchers, strict=True):
        route.rule("send_to", name, f"alerts that match `{matcher}` reach the wrong people", wrong_reference=names)


def _status_page(plan: SystemPlan, targets: list[Section]) -> None:
    names = [each.name for each in targets]
    status = plan.root.section("status_page")
    plan.need("The public status page shows", "every service but the warehouse")
    seen = ("customers miss a service on the status page", "the status page shows an internal service")
    status.members("shows", names[:2] + names[3:], seen, names)
    banner = plan.need("In an outage the page says", f"We are on it, follow #{plan.names.brand}-status")
    status.rule("outage_banner", banner, "customers ask where to follow an outage")
    lines = plan.need("The page's robots.txt has the lines", ["User-agent: *", f"Disallow: /{plan.names.subject()}"])
    status.rule("robots_txt", "\n".join([*lines, ""]), "search engines index what robots.txt should forbid")
