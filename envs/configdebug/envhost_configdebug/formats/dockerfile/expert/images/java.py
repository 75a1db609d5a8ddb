"""A Java service: a Maven build with profiles, a runtime that jlink trims, and options for the virtual machine."""

import itertools

from envhost_configdebug.formats.dockerfile.expert.images.service import Service
from envhost_configdebug.formats.dockerfile.expert.plan import ImagePlan, build_fails


def describe(plan: ImagePlan) -> None:
    service, need, slot = Service(plan), plan.need, plan.slot
    home, name = service.home, service.name
    version = need("Its classes are compiled for, and run on, Java", plan.pick(21, 25))
    runtime = need("The trimmed Java runtime is linked into, and runs from", f"/usr/lib/{plan.names.subject()}-jre")
    work = need("Maven works in", f"/workspace/{plan.names.subject()}")
    profile = need("The Maven profile that leaves out the mock payment provider is", f"{plan.names.brand}-live")
    maven, linker, final = plan.stage("maven", "package"), plan.stage("jlink", "jre"), plan.stage("jvm", "image")
    service.arguments("JDK_RELEASE", str(version))

    plan.write(f"FROM maven:3.9-eclipse-temurin-${{JDK_RELEASE}} AS {maven}\nWORKDIR {work}")
    seen = build_fails(
        "[ERROR] The goal you specified requires a project to execute but there is no POM in this directory"
    )
    plan.in_order("COPY pom.xml ./", "RUN mvn --batch-mode dependency:go-offline", seen)
    chosen = slot(profile, "payments succeed, and no money arrives", wrong_mode=[profile.replace("live", "local")])
    package = f"RUN mvn --batch-mode -P {chosen} package \\\n    && mv target/{name}-*.jar {work}/service.jar"
    plan.in_order("COPY src/main ./src/main", package, "Error: Could not find or load main class")

    tag = service.tag("JDK_RELEASE", str(version), "17", "java.lang.UnsupportedClassVersionError at startup")
    extra = need(
        "Beyond java.base and JDBC, it uses the module", plan.pick("java.naming", "java.net.http", "java.management")
    )
    wanted = ["java.base", "java.sql", extra]
    right, *also = (",".join(each) for each in itertools.permutations(wanted))
    fewer = [f"java.base,{each}" for each in wanted[1:]]
    modules = slot(right, "java.lang.NoClassDefFoundError on the first request", also, missing_package=fewer)
    output = slot(
        runtime, build_fails("COPY failed: the trimmed runtime does not exist"), wrong_path=["/opt/java/jre", "/jre"]
    )
    plan.write(f"""

        # Only the modules that {name} uses go into the image.
        FROM eclipse-temurin:{tag}-jdk AS {linker}
        RUN jlink --strip-debug --no-header-files --no-man-pages \\
            --add-modules {modules} \\
            --output {output}

        FROM {service.registry}/debian:trixie-slim AS {final}
    """)
    service.labels()
    service.packages("fontconfig")
    memory = need("The pod's memory limit is", plan.pick(2, 4, 5, 8), "GiB")
    spare = need("The heap gets all of the pod's memory except", 128 * plan.rng.randint(3, 7), "MiB")
    heap = memory * 1024 - spare
    also = [f"{heap}M", f"{heap * 1024}k", str(heap * 1024**2)]
    seen = "the virtual machine fails for lack of memory"
    size = slot(f"{heap}m", seen, also, wrong_unit=[heap, f"{heap}k"], stale_total=[f"{memory * 1024}m"])
    total = need("All replicas together hold exactly", 12 * plan.rng.randint(3, 20), "database connections")
    replicas = need("The number of replicas is", plan.pick(2, 3, 4, 6))
    seen = "the database does not see the agreed number of connections"
    pool = slot(total // replicas, seen, stale_total=[total, total // (replicas + 1)])
    path = slot(
        f"{runtime}/bin", 'exec: "java": executable file not found in $PATH', wrong_path=["/opt/java/openjdk/bin"]
    )
    service.environment(f"{service.prefix}_POOL_SIZE={pool}", f"JAVA_TOOL_OPTIONS=-Xmx{size}", f'PATH="{path}:$PATH"')
    jre = plan.source(linker, build_fails(f"COPY failed: stat {runtime[1:]}: file does not exist"), maven)
    jar = plan.source(maven, build_fails(f"COPY failed: stat {work[1:]}/service.jar: file does not exist"), linker)
    directory = service.working_directory("Error: Unable to access jarfile service.jar", work, service.data)
    plan.write(f"""
        COPY --from={jre} {runtime} {runtime}
        COPY --from={jar} {work}/service.jar {home}/
        WORKDIR {directory}
    """)
    service.run(["java", "-jar", "service.jar"], [f"--tenant={plan.names.subject()}"])
