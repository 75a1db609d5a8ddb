"""A message broker: a cluster, queues with dead letters, consumers, accounts and a chain of retry delays."""

from envhost_configdebug.documents.expert.plan import Section, SystemPlan, about, staging


def describe(plan: SystemPlan) -> None:
    zone = plan.zone()
    _cluster(plan, zone)
    _storage(plan, zone)
    queues = _queues(plan)
    _consumers(plan, queues)
    _retries(plan)
    _accounts(plan, queues)


def _cluster(plan: SystemPlan, zone: str) -> None:
    cluster = plan.root.section("cluster")
    cluster.free(name=f"{plan.names.project}-bus")
    stem = plan.names.brand
    nodes = plan.need("The cluster's nodes are", [f"{stem}-mq{n + 1}" for n in range(plan.pick(3, 5))])
    seen = ("one node never joins the cluster", "the cluster keeps dialling a node that does not answer")
    cluster.members("nodes", nodes, seen, [nodes[0][:-1] + str(len(nodes) + 1)])
    seen = ("both halves of a split network accepted writes", "publishing stops while a majority of nodes is still up")
    majority = len(nodes) // 2 + 1
    formula = about("The smallest majority of the nodes")
    cluster.rule("write_quorum", majority, seen, formula, stale_total=[majority - 1, len(nodes)])
    version = plan.need("Nodes speak the protocol of release", f"{plan.rng.randint(2, 4)}.{plan.pick(10, 20)}")
    cluster.rule("protocol_version", version, "peer rejected: unsupported protocol version")
    clients = plan.need("Applications connect to port", plan.rng.randint(5600, 5699))
    peers = plan.need("Nodes reach one another on port", plan.rng.randint(7000, 7099))
    plan.swap(
        cluster.rule("client_port", clients, "applications fail to connect: unexpected end of stream"),
        cluster.rule("peer_port", peers, "no node finds its peers"),
    )
    url = f"https://schemas.{zone}"
    cluster.rule("schema_registry", url, "messages are rejected: schema id not found", wrong_environment=staging(url))


def _storage(plan: SystemPlan, zone: str) -> None:
    storage = plan.root.section("storage")
    plan.need("Messages must survive", "a restart of every node")
    storage.variant("engine", "disk", "the queues were empty after a restart", disk="directory", memory="max_mib")
    storage.free(directory=f"/var/lib/{plan.names.project}")
    full = plan.need("Publishers are held back once the disk is", plan.rng.randint(70, 92), "% full")
    seen = ("publishers are blocked with plenty of disk left", "the disk filled past the agreed mark")
    keywords = about("The share of the disk that must stay free", maximum=1)
    mark = storage.rule("min_free", (100 - full) / 100, seen, keywords, out_of_range=[full], wrong_unit=[full / 100])
    plan.daily(storage, "compact_at_utc", "Compaction starts at", "latency spikes daily, outside the agreed window")
    encryption = storage.section("encryption")
    encryption.free(key_service=f"https://keys.{zone}")
    key = plan.need("Stored messages are encrypted with the key", f"{plan.names.subject()}-{plan.rng.randint(1, 40)}")
    encryption.companion("key_name", key, "storage: cannot decrypt segment 0", of="key_service")
    plan.misplace(mark, encryption)


def _queues(plan: SystemPlan) -> list[Section]:
    hours = plan.need("Payments and orders that nobody reads are kept for", plan.rng.randint(6, 72), "hours")
    days = plan.need("Failed messages are kept for", plan.rng.randint(5, 30), "days")
    size = plan.need("Every queue takes messages of up to", plan.rng.randint(2, 30) * 16, "KiB")
    queues, found = plan.root.section("queues"), []
    for role in ("Payments", "Orders", "Failed payments", "Failed orders"):
        topic = plan.need(f"{role} have the topic", f"{plan.names.subject()}.v{plan.rng.randint(1, 4)}")
        queue = queues.entry(f"{plan.names.subject()}-q", topic=topic)
        kept = days * 24 if role.startswith("Failed") else hours
        seen = (f"messages on {topic} expire too soon", f"messages on {topic} are kept past the agreed time")
        queue.rule("ttl_seconds", kept * 3600, seen, wrong_unit=[kept * 60, kept * 3_600_000])
        seen = (f"publishing to {topic}: message too large", f"{topic} accepted an oversized message")
        queue.rule("max_message_bytes", size * 1024, seen, wrong_unit=[size, size * 1000])
        queue.shares("parked" if role.startswith("Failed") else "live", "ttl_seconds", "max_message_bytes")
        found.append(queue)
    for queue, failed in zip(found[:2], found[2:], strict=True):
        lost = f"messages that fail on {queue.data['topic']} never reach those who review them"
        others = [each.name for each in found if each is not queue]
        queue.rule(
            "dead_letters", failed.name, lost, about("The queue for its failed messages"), wrong_reference=others
        )
    return found


def _consumers(plan: SystemPlan, queues: list[Section]) -> None:
    plan.need("A message is acknowledged", "only after it has been handled")
    consumers = plan.root.section("consumers")
    for role, queue in zip(("Payments", "Orders"), queues, strict=False):
        program = plan.need(f"{role} are handled by the program", f"bin/{plan.names.service()}")
        consumer = consumers.entry(f"{plan.names.subject()}-group", program=program)
        garbled = f"{program}: cannot decode message: unknown field"
        consumer.rule("queue", queue.name, garbled, wrong_reference=[each.name for each in queues])
        batch = consumer.given("batch_size", plan.rng.randint(4, 30))
        each = consumer.given("seconds_per_message", plan.rng.randint(2, 9))
        seen = (f"{program} is handed the same batch twice", f"a crash of {program} stalls its batch for too long")
        formula = about("batch_size * seconds_per_message")
        plan.cover(
            consumer.rule("lease_seconds", batch * each, seen, formula, stale_total=[(batch - 2) * each, batch + each]),
            each,
            consumer.rule("ack_on_receipt", False, f"messages vanished when {program} crashed"),
            True,
        )


def _retries(plan: SystemPlan) -> None:
    first = plan.need("A failed message first waits", plan.rng.randint(2, 15), "seconds")
    factor = plan.need("Each further wait is longer by a factor of", plan.rng.randint(2, 6))
    seen = "a failed message waits less before a later try than before an earlier one"
    steps = plan.root.ordered(
        "retries", "Used from the top", "wait_seconds", [first * factor**n for n in range(3)], seen
    )
    jitter = 50 * plan.rng.randint(1, 18)
    for step in steps:
        step.free(jitter_ms=jitter)
    notice = plan.root.section("failure_notice")
    subject = plan.need(
        "Notices of failure have the subject", f"Stuck message, see runbook #{plan.rng.randint(11, 99)}"
    )
    notice.rule("subject", subject, "the people on call cannot tell which runbook a notice means")
    people = plan.need("Notices of failure go to", [f"{plan.names.subject()}@{plan.names.domain}" for _ in range(2)])
    notice.rule("recipients", "\n".join([*people, ""]), "SMTP 553: invalid recipient", about("One to a line"))


def _accounts(plan: SystemPlan, queues: list[Section]) -> None:
    plan.need("The shop's account may use", "the queues of payments and orders, and no other")
    plan.need("The support desk's account may use", "the queues of failed messages, and no other")
    plan.need("Accounts prove who they are by", "certificate")
    accounts, names = plan.root.section("accounts"), [each.name for each in queues]
    for role, own in (("shop", names[:2]), ("support desk", names[2:])):
        user = plan.need(f"The {role} signs in as", plan.names.service())
        account = accounts.entry(role.replace(" ", "-"), user=user)
        seen = (f"ACCESS_REFUSED for user {user}", f"the audit found {user} in a queue that it has no business in")
        account.members("queues", own, seen, names)
        account.rule("certificate", f"/etc/mq/{user}.pem", f"login of {user} failed")
        account.rival("password_file", f"/run/secrets/{user}", of="certificate")
        account.free(max_channels=plan.rng.randint(4, 64))
