"""An API gateway: a listener, pools of upstream hosts, routes that are tried in order, and rate limits."""

from envhost_configdebug.documents.expert.plan import Section, SystemPlan, about, staging


def describe(plan: SystemPlan) -> None:
    zone = plan.zone()
    plan.root.free(name=f"{plan.names.project}-edge")
    replicas = plan.root.given("replicas", plan.pick(2, 4, 5, 10))
    _listener(plan)
    _routes(plan, _pools(plan, zone, replicas))
    _tokens(plan, zone)
    _limits(plan, zone)
    _operations(plan, zone)


def _listener(plan: SystemPlan) -> None:
    listener = plan.root.section("listener")
    port = plan.need("Customers connect to port", plan.pick(443, 7443, 8443, 9443))
    admin = plan.need("Operators reach the dashboard on port", plan.rng.randrange(9000, 9400))
    plan.swap(
        listener.rule("port", port, "customers' clients cannot reach the API on the published port"),
        listener.rule("admin_port", admin, "operators' bookmarks no longer open the dashboard"),
    )
    size = plan.need("Uploads are accepted up to, and no further than", plan.rng.randint(3, 60), "MiB")
    seen = ("413 Payload Too Large for an upload within the agreed size", "an oversized upload was accepted")
    body = listener.rule("max_body_kib", size * 1024, seen, wrong_unit=[size, size * 1000, size * 1024**2])
    tls = listener.section("tls")
    tls.free(cert_file=f"/etc/tls/{plan.names.project}.crt")
    key = plan.need("The listener's private key is mounted at", f"/run/secrets/{plan.names.subject()}.key")
    tls.companion("key_file", key, "listener: tls: failed to load the key pair", of="cert_file")
    oldest = plan.need("The oldest TLS that customers may use", plan.pick("1.2", "1.3"))
    tls.rule("min_version", oldest, "the TLS scan reports other protocol versions than agreed")
    plan.misplace(body, tls)


def _pools(plan: SystemPlan, zone: str, replicas: int) -> list[Section]:
    quick = plan.need("The site and the API are given up on after", plan.rng.randint(4, 25), "seconds")
    slow = plan.need("Exports and reports are given up on after", plan.rng.randint(2, 9), "minutes") * 60
    tries = plan.need("Calls to the site and the API are tried at most", plan.rng.randint(2, 4), "times in all")
    plan.need("Exports and reports are retried", "never")
    pools, found = plan.root.section("pools"), []
    for role in ("Exports are", "Reports are", "The rest of the API is", "The site is"):
        is_slow = role.startswith(("Exports", "Reports"))
        pool = pools.entry(plan.names.service(), host=plan.need(f"{role} served by", f"{plan.names.subject()}.{zone}"))
        pool.free(port=plan.rng.randrange(8000, 8999))
        limit = pool.given("host_connection_limit", 20 * plan.rng.randint(3, 40))
        host, wait, retries = pool.data["host"], slow if is_slow else quick, 0 if is_slow else tries - 1
        seen = (f"requests queue up although {host} is half idle", f"{host} logs: too many connections")
        formula = about("host_connection_limit / replicas")
        pool.rule("connections", limit // replicas, seen, formula, stale_total=[limit, limit // (replicas + 1)])
        seen = (f"504 from {host} before the agreed time is up", f"requests to {host} hang past the agreed time")
        pool.rule("timeout_ms", wait * 1000, seen, wrong_unit=[wait, wait * 100])
        seen = (f"one dropped connection to {host} fails a request too soon", f"{host} gets a request too many times")
        pool.rule("retries", retries, seen, about("Tries after the first"))
        pool.shares("batch" if is_slow else "interactive", "timeout_ms", "retries")
        found.append(pool)
    return found


def _routes(plan: SystemPlan, pools: list[Section]) -> None:
    api = plan.need("The API lives under", f"/api/v{plan.rng.randint(1, 5)}")
    reports = plan.need("Reports live under", f"{api}/{plan.names.subject()}-reports")
    prefixes = [plan.need("Exports live under", f"{reports}/export"), reports, api, "/"]
    plan.need("Signing in is required for", "everything but the site")
    seen = "the access log shows a route that has never matched a request"
    routes = plan.root.ordered("routes", "The first prefix that matches wins", "prefix", prefixes, seen)
    rules = []
    for route, pool, prefix in zip(routes, pools, prefixes, strict=True):
        seen = f"GET {prefix}: 404 from the upstream"
        route.rule("pool", pool.name, seen, wrong_reference=[each.name for each in pools])
        rules.append(route.rule("signed_in", prefix != "/", f"GET {prefix}: wrong answer to an anonymous visitor"))
    for rule in rules[:-1]:
        plan.swap(rule, rules[-1])


def _tokens(plan: SystemPlan, zone: str) -> None:
    tokens = plan.root.section("tokens")
    url = f"https://login.{zone}/jwks.json"
    tokens.rule("keys_url", url, "401 for every signed-in customer: unknown key id", wrong_environment=staging(url))
    authority = plan.need("Internal hosts' certificates are always checked against", f"/etc/ca/{plan.names.brand}.pem")
    plan.cover(
        tokens.rule("ca_file", authority, "fetching keys: x509: certificate signed by unknown authority"),
        "/etc/ssl/certs/ca-certificates.crt",
        tokens.rule("verify_tls", True, "the penetration test got a forged signing key accepted"),
        False,
    )
    sites = [f"https://{plan.names.subject()}.{plan.names.domain}" for _ in range(3)]
    sites = plan.need("The only sites whose pages may call the API", sites)
    seen = ("a browser reports: blocked by CORS policy", "a page on a site that is not approved can read the API")
    plan.root.section("cors").members("origins", sites, seen, [site.replace("https", "http") for site in sites])


def _limits(plan: SystemPlan, zone: str) -> None:
    limits = plan.root.section("rate_limit")
    plan.need("A customer's requests are counted", "across all replicas together")
    limits.variant("store", "redis", "customers get several times their quota", redis="url", memory="max_keys")
    url = f"redis://quota.{zone}:6379"
    limits.rule("url", url, "quotas are used up by traffic that production never saw", wrong_environment=staging(url))
    rate = plan.need("A customer may make, on average", plan.rng.randint(3, 40), "requests a second")
    window = limits.given("window_seconds", plan.pick(10, 15, 30, 120))
    seen = ("429 Too Many Requests for a customer within the quota", "a customer far over the quota is never limited")
    formula = about("The average rate * window_seconds")
    limits.rule("requests_per_window", rate * window, seen, formula, stale_total=[rate * 60, rate * 5])


def _operations(plan: SystemPlan, zone: str) -> None:
    tracing = plan.root.section("tracing")
    tracing.free(service_name=f"{plan.names.brand}-edge", batch_size=plan.pick(128, 256, 512))
    share = plan.need("The share of requests that is traced", plan.rng.randint(2, 25), "%")
    seen = ("too few requests have traces", "the trace collector is overloaded")
    tracing.rule("sample_ratio", share / 100, seen, {"maximum": 1}, out_of_range=[share], wrong_unit=[share / 1000])
    tracing.rival("traces_per_second", plan.pick(20, 50, 100), of="sample_ratio")
    log = plan.root.section("access_log")
    log.free(path=f"/var/log/{plan.names.project}/access.log", keep_files=plan.rng.randint(5, 30))
    plan.daily(log, "rotate_at_utc", "The access log is rotated at", "the daily log files start at the wrong hour")
    page = plan.root.section("error_page")
    title = plan.need("The error page's title reads", f"Sorry, quote fault #{plan.rng.randint(100, 999)} to support")
    page.rule("title", title, "customers do not know what to quote to support")
    headers = ["Cache-Control: no-store", f"Retry-After: {plan.rng.randint(5, 120)}"]
    headers = plan.need("The error page is sent with the headers", headers)
    malformed = "the error page goes out with a malformed header"
    page.rule("headers", "\n".join([*headers, ""]), malformed, about("One to a line"))
