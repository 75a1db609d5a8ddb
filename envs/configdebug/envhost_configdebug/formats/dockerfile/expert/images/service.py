"""The parts that every image has: arguments, labels, an account, two ports, a health check and a command."""

import itertools
import json
from collections.abc import Sequence

from envhost_configdebug.formats.dockerfile.expert.plan import ImagePlan, Slot, build_fails

_SIGNALS = {"Ctrl-\\": "SIGQUIT", "Ctrl-C": "SIGINT"}


class Service:
    def __init__(self, plan: ImagePlan) -> None:
        self.plan = plan
        self.name = plan.need("The service is called", plan.names.service())
        self.prefix = self.name.split("-")[0].upper()
        self.home = plan.need("The application is installed in", f"{plan.pick('/opt', '/srv')}/{self.name}")
        self.account = plan.need("It runs under the account", f"{plan.names.subject()}svc")
        self.uid = plan.need(
            "The cluster refuses a USER that is no number. The account's is", plan.rng.randint(10001, 59999)
        )
        self.data = plan.need("It writes its state only to", f"/var/lib/{plan.names.subject()}")
        self._public = plan.need("Customers use the only exposed port, which is", plan.rng.randint(3000, 8999))
        self._admin = plan.need("Health and metrics are served only on port", plan.rng.randint(9000, 9999))
        self.release = f"${{{self.prefix}_RELEASE}}"
        self.registry = f"${{{self.prefix}_REGISTRY}}"

    def arguments(self, variable: str, version: str) -> None:
        plan, number = self.plan, self.plan.rng.randint
        stated = plan.slot(version, "the image's inventory lists a toolchain that is not the approved one")
        plan.write(f"""
            # {self.name}, for {plan.names.project}
            ARG {variable}={stated}
            ARG {self.prefix}_REGISTRY=images.{plan.names.domain}/mirror
            ARG {self.prefix}_RELEASE={number(1, 9)}.{number(0, 30)}.{number(0, 9)}+{number(100, 999)}

        """)

    def tag(self, variable: str, version: str, other: str, symptom: str) -> Slot:
        """Returns the slot for the toolchain's version in a FROM."""
        right = f"${{{variable}}}"
        return self.plan.slot(right, symptom, [version], wrong_version=[other], unusable_variable=[self.release])

    def labels(self) -> None:
        self.plan.write(f"""
            ARG {self.prefix}_RELEASE
            LABEL org.opencontainers.image.title="{self.name}" \\
                  org.opencontainers.image.source="https://git.{self.plan.names.domain}/{self.name}" \\
                  org.opencontainers.image.version="{self.release}"
        """)

    def packages(self, *needed: str) -> None:
        """Installs the runtime's Debian packages: curl for the health check, and those in `needed`."""
        plan, names = self.plan, ["curl", *needed]
        plan.need("Beyond the health check's client, the runtime needs Debian's", " and ".join(needed))
        right, *also = (" ".join(each) for each in itertools.permutations(sorted(names)))
        lacking = [" ".join(each for each in sorted(names) if each != name) for name in names]
        listed = plan.slot(
            right, "the container never becomes healthy: a file is not found", also, missing_package=lacking
        )
        plan.write(f"""
            RUN apt-get update \\
                && apt-get install -y --no-install-recommends {listed} \\
                && rm -rf /var/lib/apt/lists/* \\
                && useradd --uid {self.uid} --user-group --no-create-home {self.account}
        """)

    def environment(self, *settings: str) -> None:
        plan, prefix = self.plan, self.prefix
        plan.need("It accepts connections on", "every IPv4 interface")
        plan.need("It reads its address and ports from the variables that start with", f"{prefix}_")
        seen = "the container is healthy, but connections from outside are refused"
        host = plan.slot("0.0.0.0", seen, loopback_bind=["127.0.0.1", "localhost"])
        port = plan.slot(self._public, "the load balancer gets no answer from the API")
        plan.swap("host-for-port", host, port)
        metrics = plan.slot(self._admin, "the metrics scraper gets 404")
        plan.swap("wrong-port", port, metrics)
        seen = "everything that the service saved is gone after a restart"
        state = plan.slot(self.data, seen, [f"{self.data}/"], wrong_path=[f"{self.home}/data", "/var/tmp"])
        own = [f"HOST={host}", f"PORT={port}", f"ADMIN_PORT={metrics}", f"STATE_DIR={state}"]
        plan.write("ENV " + " \\\n    ".join([*(f"{prefix}_{each}" for each in own), *settings]))

    def working_directory(self, symptom: str, *others: str) -> Slot:
        self.plan.need("Its working directory is", "the one that it is installed in")
        return self.plan.slot(self.home, symptom, wrong_path=others)

    def run(self, program: Sequence[str], arguments: Sequence[str]) -> None:
        """Writes the end of the last stage, from the user to the command."""
        self._drop_root()
        plan = self.plan
        seen = "`docker run -P` does not publish the API"
        others = {"unusable_variable": [f"${{{self.prefix}_HOST}}"], "wrong_port": [f"${{{self.prefix}_ADMIN_PORT}}"]}
        exposed = plan.slot(f"${{{self.prefix}_PORT}}", seen, [self._public], **others)
        plan.write(f'VOLUME ["{self.data}"]\nEXPOSE {exposed}')
        self._health_check()
        key = plan.need("It shuts down cleanly only on the signal that a terminal sends for", plan.pick(*_SIGNALS))
        signal = _SIGNALS[key]
        stop = plan.slot(signal, "`docker stop` cuts off requests in flight", foreign_signal=["SIGBREAK", "SIGINFO"])
        plan.need("Arguments given to `docker run` replace", "only the default arguments")
        seen = "the service starts without its arguments, and `docker stop` ends in a kill"
        entry = plan.slot(json.dumps(program), seen, shell_form=[" ".join(program)])
        plan.write(f"STOPSIGNAL {stop}\nENTRYPOINT {entry}\nCMD {json.dumps(arguments)}")

    def _drop_root(self) -> None:
        plan = self.plan
        owners = [self.uid, *(f"{each} -g {each}" for each in (self.account, self.uid))]
        owner = plan.slot(self.account, f"the service exits: permission denied: {self.data}/lock", owners)
        seen = "the cluster refuses the pod: runAsNonRoot cannot be verified"
        user = plan.slot(self.uid, seen, [f"{self.uid}:{self.uid}"])
        plan.cover(owner, "root", user, "root")
        seen = build_fails(f"install: cannot change owner and permissions of '{self.data}': No such file or directory")
        plan.in_order(f"RUN install -d -m 0700 -o {owner} {self.data}", f"USER {user}", seen)

    def _health_check(self) -> None:
        plan = self.plan
        rate = plan.need("Its health is probed", plan.pick(2, 3, 4, 6), "times a minute")
        minutes = plan.need(
            "It counts as unhealthy after as many failed probes as fit in", plan.rng.randint(2, 4), "minutes"
        )
        start = plan.need("Failed probes do not count during the first", plan.rng.randint(2, 6), "minutes")
        path = plan.need(
            "The health endpoint's path is", f"/{plan.names.subject()}/{plan.pick('ready', 'health', 'up')}"
        )
        every = 60 // rate
        seen = "the health log shows probes at another pace than agreed"
        interval = plan.slot(f"{every}s", seen, wrong_unit=[f"{every}m"], duration_without_unit=[rate, every * 1000])
        grace = plan.slot(f"{start}m", "a container that is still starting is replaced", wrong_unit=[f"{start}s"])
        seen = "a failing container is marked unhealthy at the wrong time"
        retries = plan.slot(minutes * rate, seen, stale_total=[minutes, (minutes + 1) * rate])
        right, wrong = (f"${{{self.prefix}_{each}}}" for each in ("ADMIN_PORT", "PORT"))
        port = plan.slot(right, "the health log shows: curl: (22) 404", [self._admin], wrong_port=[wrong])
        status = plan.slot("|| exit 1", "a hung container stays healthy, and is never replaced", [""])
        plan.cover(port, wrong, status, "|| exit 0")
        plan.write(f"""
            HEALTHCHECK --interval={interval} --timeout=5s \\
                --start-period={grace} --retries={retries} \\
                CMD curl -fsS http://127.0.0.1:{port}{path} {status}
        """)
