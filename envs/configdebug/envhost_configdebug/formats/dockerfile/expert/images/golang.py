"""A Go service: a stage that downloads modules, two that build on it, and a runtime without the toolchain."""

from envhost_configdebug.formats.dockerfile.expert.images.service import Service
from envhost_configdebug.formats.dockerfile.expert.plan import ImagePlan, build_fails


def describe(plan: ImagePlan) -> None:
    service, need, slot = Service(plan), plan.need, plan.slot
    home, prefix, name = service.home, service.prefix, service.name
    version = need("Its go.mod asks for Go", f"1.{plan.rng.randint(22, 25)}")
    machine = need("It is cross-compiled for", plan.pick("Graviton (ARM) servers", "x86-64 servers"))
    right, other = ("arm64", "amd64") if "ARM" in machine else ("amd64", "arm64")
    need("Its programs are installed in the subdirectory", "bin")
    out = need("Build stages write their binaries to", f"/out/{plan.names.subject()}")
    modules, server = plan.stage("modules", "base"), plan.stage("server", "compile")
    tools, final = plan.stage("migrator", "tools"), plan.stage("app", "serve")
    service.arguments("GO_VERSION", version)

    tag = service.tag("GO_VERSION", version, f"1.{int(version[2:]) - 2}", build_fails("go: go.mod requires a newer go"))
    arch = slot(right, "exec format error", wrong_version=[other])
    plan.write(f"""
        FROM golang:{tag}-bookworm AS {modules}
        ENV CGO_ENABLED=0 \\
            GOARCH={arch}
        WORKDIR /src/{name}
    """)
    plan.in_order(
        "COPY go.mod go.sum ./",
        "RUN go mod download",
        build_fails("go: no modules specified (see 'go help mod download')"),
    )
    plan.write(f"COPY internal ./internal\n\nFROM {modules} AS {server}")
    need("The build tag that leaves out the profiling endpoints, as production must, is", "release")
    tags = slot("release", "/debug/pprof answers in production", wrong_mode=["debug", "integration"])
    target = slot(out, build_fails("COPY failed: the service's binary does not exist"), wrong_path=["/out", "/go/bin"])
    build = f"RUN go build -trimpath -tags {tags} -o {target}/{name} ./cmd/{name}"
    plan.in_order(
        f"COPY cmd/{name} ./cmd/{name}", build, build_fails(f"stat /src/{name}/cmd/{name}: directory not found")
    )
    plan.write(f"""

        # Operators run this by hand before a release.
        FROM {modules} AS {tools}
        COPY cmd/migrate ./cmd/migrate
        RUN go build -trimpath -o {out}/migrate ./cmd/migrate

        FROM {service.registry}/debian:bookworm-slim AS {final}
    """)
    service.labels()
    service.packages("ca-certificates", "tzdata")
    memory = need("The container may use", 100 * plan.rng.randint(3, 20), "MiB")
    share = need("Go's soft memory limit is", plan.pick(70, 80, 90), "% of that container's memory")
    soft = memory * share // 100
    seen = "the garbage collector does not keep to the agreed limit"
    limit = slot(f"{soft}MiB", seen, wrong_unit=[soft, f"{soft}KiB"], stale_total=[f"{memory}MiB"])
    hours = need("Cached answers expire after", plan.rng.randint(2, 12), "hours")
    expiry = slot(hours * 3600, "cached answers expire at another time than agreed", wrong_unit=[hours * 60])
    service.environment(f"{prefix}_CACHE_SECONDS={expiry}", f"GOMEMLIMIT={limit}")
    binary = plan.source(
        server, build_fails(f"COPY failed: stat {out[1:]}/{name}: file does not exist"), modules, tools
    )
    migrate = plan.source(
        tools, build_fails(f"COPY failed: stat {out[1:]}/migrate: file does not exist"), modules, server
    )
    program = f"{home}/bin/{name}"
    place = slot(f"{home}/bin/", f'exec: "{program}": no such file', [program], wrong_path=[f"{home}/"])
    plan.write(f"""
        COPY --from={binary} {out}/{name} {place}
        COPY --from={migrate} {out}/migrate {home}/bin/
        COPY migrations {home}/migrations
    """)
    service.run([program, "serve"], [f"--region={plan.names.brand}-{plan.rng.randint(1, 4)}"])
