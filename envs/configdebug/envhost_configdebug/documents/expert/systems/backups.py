"""A backup service: repositories, nightly jobs, tiers of retention, and restore drills."""

from envhost_configdebug.documents.expert.plan import Section, SystemPlan, about, staging


def describe(plan: SystemPlan) -> None:
    zone = plan.zone()
    agent = plan.root.section("agent")
    agent.free(name=f"{plan.names.project}-vault", cache_dir=f"/var/cache/{plan.names.brand}")
    account = plan.need("Storage is billed to cost centre", f"00{plan.rng.randint(1000, 9999)}")
    agent.rule("cost_centre", account, "finance cannot match the storage bill to a cost centre")
    streams = agent.given("parallel_uploads", plan.pick(2, 4, 5))
    link = plan.need("All uploads together use exactly", 160 * plan.rng.randint(1, 6), "Mbit/s")
    seen = ("backups crawl although the link is idle", "the office's video calls stall while backups run")
    right, keywords = link // 8 // streams, about("The total rate in megabytes a second / parallel_uploads")
    rate = agent.rule("upload_rate", right, seen, keywords, stale_total=[link // 8], wrong_unit=[link // streams])
    repositories = _repositories(plan, zone)
    jobs = _jobs(plan, zone, repositories)
    _retention(plan)
    plan.misplace(rate, _drill(plan, jobs))


def _repositories(plan: SystemPlan, zone: str) -> list[Section]:
    plan.need("Every repository is", "an S3 bucket")
    repositories, found = plan.root.section("repositories"), []
    for role in ("Databases are", "Files are", "Second copies of everything are"):
        bucket = plan.need(f"{role} stored in the bucket", f"{plan.names.brand}-{plan.names.subject()}")
        repository = repositories.entry(f"{plan.names.subject()}-store", bucket=bucket)
        repository.variant("type", "s3", f"nothing arrives in {bucket}", s3="bucket", sftp="host", local="path")
        url = f"https://s3.{zone}"
        repository.rule("endpoint", url, f"NoSuchBucket: {bucket}", wrong_environment=staging(url))
        repository.free(cipher=plan.pick("aes-256-gcm", "chacha20-poly1305"))
        seen = f"opening {bucket}: wrong key"
        repository.companion("key_file", f"/etc/backup/keys/{bucket}.key", seen, of="cipher")
        found.append(repository)
    plan.need("A repository's key is kept in", "/etc/backup/keys/<its bucket>.key")
    return found


def _jobs(plan: SystemPlan, zone: str, repositories: list[Section]) -> list[Section]:
    short = plan.need("A database's backup is abandoned after", plan.rng.randint(20, 55), "minutes")
    long = plan.need("A backup of files is abandoned after", plan.rng.randint(2, 6), "hours") * 60
    plan.need("Writes are paused while backing up", "databases, but not files")
    plan.need("A job that does not finish counts as", "failed")
    jobs, found, names = plan.root.section("jobs"), [], [each.name for each in repositories]
    for role in ("main database", "billing database", "uploaded files", "shared files"):
        is_database, subject = role.endswith("database"), plan.names.subject()
        source = plan.need(f"The source of the {role}", f"pg://{subject}.{zone}" if is_database else f"/srv/{subject}")
        job = jobs.entry(f"{plan.names.subject()}-nightly", source=source)
        seen = f"a restore of {source} finds no snapshot where it belongs"
        first = job.rule("repository", names[not is_database], seen, wrong_reference=names)
        seen = f"{source} has no second copy where it belongs"
        plan.swap(first, job.rule("copy_to", names[2], seen, wrong_reference=names))
        if role in ("main database", "uploaded files"):
            plan.daily(job, "start_utc", f"The backup of the {role} starts at", f"{source} is read at the wrong hour")
        else:
            job.free(start_utc=f"{plan.rng.randrange(24):02}:{plan.pick(10, 20, 50)}")
        limit = short if is_database else long
        symptoms = (f"backup of {source}: deadline exceeded early", f"a stuck backup of {source} ran past its time")
        deadline = job.rule("deadline_seconds", limit * 60, symptoms, wrong_unit=[limit, limit * 60_000])
        seen = f"the snapshot of {source} is torn" if is_database else f"users cannot write to {source} at night"
        job.rule("pause_writes", is_database, seen)
        job.shares("database" if is_database else "files", "deadline_seconds", "pause_writes")
        partial = job.rule("accept_partial", False, f"{source} is reported as saved, yet its snapshot is incomplete")
        plan.cover(deadline, limit, partial, True)
        found.append(job)
    return found


def _retention(plan: SystemPlan) -> None:
    periods = {"daily": (plan.rng.randint(2, 5), "weeks", 7), "weekly": (plan.rng.randint(8, 20), "weeks", 7)}
    periods["monthly"] = (plan.rng.randint(2, 7), "years of 365 days", 365)
    note = (
        "A snapshot takes the first tier that it fits. Every monthly one also fits weekly, and every weekly one daily"
    )
    seen = "snapshots that should be kept longer are pruned with a shorter tier"
    for tier in plan.root.ordered("retention", note, "tier", list(reversed(periods)), seen):
        name = tier.data["tier"]
        drawn, unit, days = periods[name]
        count = plan.need(f"{name.title()} snapshots are kept for", drawn, unit)
        symptoms = (f"{name} snapshots are pruned too early", f"{name} snapshots outstay the policy")
        tier.rule("keep_days", count * days, symptoms, wrong_unit=[count, count * 30])


def _drill(plan: SystemPlan, jobs: list[Section]) -> Section:
    drill, names = plan.root.section("restore_drill"), [each.name for each in jobs]
    plan.need("The restore drill covers", "both databases and the uploaded files, and nothing else")
    seen = ("the auditor found a source that no drill has restored", "the drill restores data that it must not touch")
    drill.members("jobs", names[:3], seen, names)
    share = plan.need("Each drill reads back", plan.rng.randint(2, 30), "% of the data")
    seen = ("the drill reads back too little", "the drill runs up the bill for downloads")
    drill.rule("read_fraction", share / 100, seen, {"maximum": 1}, out_of_range=[share], wrong_unit=[share / 1000])
    drill.rival("read_gib", plan.pick(10, 50, 200), of="read_fraction")
    steps = [f"cd /mnt/{plan.names.subject()}", "sha256sum -c MANIFEST"]
    steps = plan.need("After a drill these commands run, one after the other", steps)
    drill.rule("script", "\n".join([*steps, ""]), "the drill's script fails in its first command")
    label = plan.need("Drills are logged as", f"Evidence for control #{plan.rng.randint(10, 99)}")
    drill.rule("log_label", label, "the auditor's search finds no drill for the control")
    return drill
