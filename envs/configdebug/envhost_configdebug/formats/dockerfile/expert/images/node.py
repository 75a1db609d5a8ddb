"""A TypeScript service: one stage for all dependencies, one for those of production, and one that compiles."""

from envhost_configdebug.formats.dockerfile.expert.images.service import Service
from envhost_configdebug.formats.dockerfile.expert.plan import ImagePlan, build_fails


def describe(plan: ImagePlan) -> None:
    service, need, slot = Service(plan), plan.need, plan.slot
    home, prefix = service.home, service.prefix
    version = need("Native modules are built and run on Node.js", plan.pick(20, 22, 24))
    need("The final image holds", "no development dependency")
    output = need("The compiler writes to the directory", plan.pick("dist", "lib", "out"))
    work = need("Build stages work in", f"/build/{plan.names.subject()}")
    build, modules, final = plan.stage("compile", "tsc"), plan.stage("modules", "deps"), plan.stage("app", "serve")
    service.arguments("NODE_VERSION", str(version))

    plan.write(f"# TypeScript is a development dependency.\nFROM node:${{NODE_VERSION}}-bookworm AS {build}")
    plan.write(f"WORKDIR {work}")
    every = slot("--include=dev", build_fails("sh: 1: tsc: not found"), [""], wrong_mode=["--omit=dev"])
    seen = build_fails("npm error The `npm ci` command can only install with an existing package-lock.json")
    plan.in_order("COPY package.json package-lock.json ./", f"RUN npm ci --no-audit {every}", seen)
    plan.write("COPY tsconfig.json ./")
    target = slot(output, build_fails("COPY failed: the compiled files do not exist"), wrong_path=["build"])
    seen = build_fails("error TS18003: No inputs were found in config file 'tsconfig.json'")
    plan.in_order("COPY src ./src", f"RUN npx tsc --outDir {target}", seen)

    seen = "Error: a native module was compiled against a different Node.js version"
    tag = service.tag("NODE_VERSION", str(version), str(version - 2), seen)
    also = ["--production", "--only=production"]
    some = slot("--omit=dev", "the image scan finds eslint in production", also, wrong_mode=["--include=dev"])
    plan.write(f"""

        FROM node:{tag}-bookworm AS {modules}
        WORKDIR {work}
        COPY package.json package-lock.json ./
        RUN npm ci --no-audit {some} \\
            && npm cache clean --force

        FROM {service.registry}/node:${{NODE_VERSION}}-bookworm-slim AS {final}
    """)
    service.labels()
    service.packages("ca-certificates", plan.need("Its images are resized with", "libvips42"))
    memory = need("The container may use", plan.pick(1, 2, 3, 4, 6), "GiB")
    share = need("The JavaScript heap may take", plan.pick(50, 75), "% of the container's memory")
    heap = memory * 1024 * share // 100
    size = slot(heap, "the process dies for lack of memory", wrong_unit=[heap * 1024], stale_total=[memory * 1024])
    mode = slot("production", "error pages show stack traces to customers", wrong_mode=["development"])
    wait = need("A request is given up on after", plan.rng.randint(5, 50), "seconds")
    timeout = slot(wait * 1000, "requests time out at another time than agreed", wrong_unit=[wait])
    service.environment(
        f"{prefix}_TIMEOUT_MS={timeout}", f"NODE_OPTIONS=--max-old-space-size={size}", f"NODE_ENV={mode}"
    )
    packages = plan.source(modules, "the image scan finds typescript in production", build)
    compiled = plan.source(build, build_fails(f"COPY failed: stat {work[1:]}/{output}: file does not exist"), modules)
    directory = service.working_directory("Error: Cannot find module at startup", work, "/usr/src/app")
    plan.write(f"""
        WORKDIR {directory}
        COPY package.json {home}/
        COPY --from={packages} {work}/node_modules {home}/node_modules
        COPY --from={compiled} {work}/{output} {home}/{output}
    """)
    service.run(["node", f"{output}/main.js"], ["serve", f"--queue={plan.names.subject()}"])
