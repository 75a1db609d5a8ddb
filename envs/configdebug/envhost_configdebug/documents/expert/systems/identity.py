"""A single sign-on service: signing keys, a directory, roles that inherit, client applications and access policies."""

from envhost_configdebug.documents.expert.plan import Section, SystemPlan, about, staging


def describe(plan: SystemPlan) -> None:
    zone = plan.zone()
    hours = plan.need("A web application's token lasts", plan.rng.randint(2, 9), "hours")
    _signing(plan, hours)
    _directory(plan, zone)
    roles = _roles(plan)
    _clients(plan, zone, hours)
    _policies(plan, roles)
    _sign_in(plan)


def _signing(plan: SystemPlan, hours: int) -> None:
    signing = plan.root.section("signing")
    keys = signing.section("keys")
    names: list[str] = []
    for role in ("New tokens are signed with the key in slot", "Older tokens are still checked with the key in slot"):
        slot = plan.need(role, plan.rng.randrange(10 + len(names), 90, 2))
        key = keys.entry(f"{plan.names.subject()}-key", hsm_slot=slot)
        key.free(algorithm=plan.pick("ES256", "RS256", "EdDSA"))
        names.append(key.name)
    plan.swap(
        signing.rule("active_key", names[0], "partners reject new tokens: key is retired", wrong_reference=names),
        signing.rule("previous_key", names[1], "tokens from before the rotation are refused", wrong_reference=names),
    )
    skew = signing.given("clock_skew_seconds", 15 * plan.rng.randint(1, 8))
    seen = ("users are signed out at each key rotation", "a retired key is trusted for too long")
    formula = about("The longest token lifetime of any client, plus clock_skew_seconds")
    life = hours * 3600
    signing.rule("overlap_seconds", life + skew, seen, formula, stale_total=[life - 3600 + skew, life - skew])
    plan.daily(signing, "rotate_utc", "Keys are rotated at", "sign-ins pause for a rotation at the wrong hour")


def _directory(plan: SystemPlan, zone: str) -> None:
    directory = plan.root.section("directory")
    plan.need("Staff accounts come from", "the LDAP server, over an encrypted connection only")
    directory.variant("kind", "ldap", "no member of staff is known", ldap="server", scim="feed", csv="import_file")
    server = f"ldap.{zone}"
    directory.rule(
        "server", server, "test accounts can sign in, and new staff cannot", wrong_environment=staging(server)
    )
    port = plan.need("The LDAP server takes encrypted connections on port", plan.pick(636, 1636, 3269, 10636))
    plan.cover(
        directory.rule("server_port", port, "ldap: TLS handshake failed: connection reset"),
        389,
        directory.rule("encrypted", True, "a packet capture shows staff passwords"),
        False,
    )
    directory.free(bind_dn=f"cn={plan.names.service()},dc={plan.names.brand}")
    secret = plan.need("The LDAP password is in the variable", f"{plan.names.subject().upper()}_BIND_SECRET")
    directory.companion("bind_secret_env", secret, "ldap: invalid credentials (49)", of="bind_dn")
    unit = plan.need("Only staff of this business unit may sign in", f"00{plan.rng.randint(10, 99)}")
    directory.rule("business_unit", unit, "the directory search matches nobody")


def _roles(plan: SystemPlan) -> list[Section]:
    thing = plan.need("The records that roles protect are of the type", plan.names.subject())
    plan.need("Readers may", "view and search records, and no more")
    plan.need("Editors may", "do what readers may, and create and update records")
    plan.need("Administrators may", "do what editors may, and delete and export records")
    grants = {"Readers": ("view", "search"), "Editors": ("create", "update"), "Administrators": ("delete", "export")}
    roles = plan.root.section("roles")
    found: list[Section] = []
    for index, (who, verbs) in enumerate(grants.items()):
        group = plan.need(f"{who} are the directory group", f"grp-{plan.names.subject()}")
        role = roles.entry(f"{plan.names.brand}-{plan.names.subject()}", group=group)
        if found:
            seen = f"members of {group} lack rights that those below them have"
            below = [each.name for each in found]
            role.rule("inherits", below[-1], seen, about("The role directly below"), wrong_reference=below)
        higher = [f"{thing}:{verb}" for others in list(grants.values())[index + 1 :] for verb in others]
        symptoms = (f"403 for a member of {group} at daily work", f"the audit found that {group} can do too much")
        role.members("adds", [f"{thing}:{verb}" for verb in verbs], symptoms, higher)
        found.append(role)
    return found


def _clients(plan: SystemPlan, zone: str, hours: int) -> None:
    minutes = plan.need("A mobile application's token lasts", 5 * plan.rng.randint(2, 9), "minutes")
    plan.need("PKCE is required of", "the mobile applications, and of no others")
    clients = plan.root.section("clients")
    for role in ("staff web", "partner web", "iOS", "Android"):
        is_web, subject = role.endswith("web"), plan.names.subject()
        number = plan.need(f"The {role} application has the client id", f"{plan.rng.getrandbits(32):08x}-app")
        client = clients.entry(f"{subject}-client", client_id=number)
        client.free(redirect_uri=f"https://{subject}.{zone}/callback")
        life = hours * 60 if is_web else minutes
        seen = (f"users of {number} are signed out early", f"a stolen token of {number} worked for too long")
        client.rule("token_seconds", life * 60, seen, wrong_unit=[life, life * 60_000])
        symptom = f"{number}: code_challenge is missing" if is_web else f"an intercepted code of {number} was redeemed"
        client.rule("require_pkce", not is_web, symptom)
        client.shares("browser" if is_web else "handset", "token_seconds", "require_pkce")


def _policies(plan: SystemPlan, roles: list[Section]) -> None:
    site = plan.need("Readers may connect from anywhere in", f"10.{plan.rng.randint(1, 250)}.0.0/16")
    floor = plan.need("Editors may work only from", site.replace("0.0/16", f"{plan.rng.randint(1, 250)}.0/24"))
    room = plan.need("Administrators may work only from", floor.replace("0/24", f"{16 * plan.rng.randint(1, 14)}/28"))
    networks, names = [room, floor, site], [each.name for each in reversed(roles)]
    seen = "people at an approved desk are held to a lower role than theirs"
    policies = plan.root.ordered("networks", "The first range that holds the address applies", "cidr", networks, seen)
    for policy, network, name in zip(policies, networks, names, strict=True):
        policy.rule("highest_role", name, f"sessions from {network} get the wrong rights", wrong_reference=names)


def _sign_in(plan: SystemPlan) -> None:
    lockout = plan.root.section("lockout")
    lockout.free(after_failures=plan.rng.randint(3, 9))
    minutes = plan.need("A locked account opens again by itself after", 5 * plan.rng.randint(2, 11), "minutes")
    seen = ("password guessing resumes too soon", "locked users wait too long")
    keywords = {"maximum": 86400}
    wait = lockout.rule("unlock_seconds", minutes * 60, seen, keywords, out_of_range=[minutes * 60_000])
    lockout.rival("unlocked_by", f"grp-{plan.names.brand}-helpdesk", of="unlock_seconds")
    form = plan.root.section("login_form")
    hint = plan.need("The form's help text reads", f"Locked out? Dial #{plan.rng.randint(200, 899)}")
    form.rule("help_text", hint, "locked-out staff do not know what to dial")
    lines = plan.need(
        "Its security.txt has the lines", [f"Contact: mailto:abuse@{plan.names.domain}", "Preferred-Languages: en"]
    )
    form.rule("security_txt", "\n".join([*lines, ""]), "a scanner reports that security.txt is malformed")
    plan.misplace(wait, form)
