"""A Python service: wheels that are compiled in one stage, a virtual environment from them, and translations."""

from envhost_configdebug.formats.dockerfile.expert.images.service import Service
from envhost_configdebug.formats.dockerfile.expert.plan import ImagePlan, build_fails


def describe(plan: ImagePlan) -> None:
    service, need, slot = Service(plan), plan.need, plan.slot
    home, prefix, package = service.home, service.prefix, service.name.replace("-", "_")
    minor = plan.rng.randint(11, 13)
    version = need("Every stage uses Python", f"3.{minor}")
    need("The final image holds", "no test or lint tool")
    wheelhouse = need("Wheels are collected in", f"/wheels/{plan.names.subject()}")
    wheels, venv, final = plan.stage("wheels", "compile"), plan.stage("venv", "install"), plan.stage("app", "serve")
    service.arguments("PYTHON_VERSION", version)

    plan.write(f"""
        # The database driver is compiled here.
        FROM python:${{PYTHON_VERSION}}-bookworm AS {wheels}
        WORKDIR /src/{package}
    """)
    which = slot("prod", "the image scan finds pytest in production", wrong_mode=["dev"])
    need("The pinned dependencies are listed in", "requirements/prod.txt and, with the tools, requirements/dev.txt")
    seen = build_fails("ERROR: Could not open requirements file: No such file or directory")
    fetch = f"RUN pip wheel --wheel-dir {wheelhouse} -r requirements/{which}.txt"
    plan.in_order("COPY requirements ./requirements", fetch, seen)
    target = slot(wheelhouse, f"No module named {package}", wrong_path=["/wheels", "./dist"])
    plan.write(f"""
        COPY pyproject.toml ./
        COPY {package} ./{package}
        RUN pip wheel --no-deps --wheel-dir {target} .

    """)
    older = f"3.{int(version[2:]) - 1}"
    tag = service.tag("PYTHON_VERSION", version, older, build_fails("ERROR: a wheel is not supported on this platform"))
    plan.write(f"FROM python:{tag}-slim-bookworm AS {venv}\nRUN python -m venv {home}")
    install = f"RUN {home}/bin/pip install --no-index {wheelhouse}/*.whl"
    plan.in_order(
        f"COPY --from={wheels} {wheelhouse} {wheelhouse}",
        install,
        build_fails("ERROR: *.whl is not a valid wheel filename"),
    )

    plan.write(f"\n\nFROM {service.registry}/python:${{PYTHON_VERSION}}-slim-bookworm AS {final}")
    service.labels()
    service.packages("libpq5")
    cores = need("The container has", plan.rng.randint(2, 8), "cores")
    need("It runs this many workers", "two for each core, and one more")
    workers = slot(2 * cores + 1, "the number of workers does not suit the cores", stale_total=[cores, 2 * cores + 3])
    size = need("Uploads are accepted up to", plan.rng.randint(2, 40), "MiB")
    limit = slot(size * 1024, "413 for an upload within the agreed size", wrong_unit=[size, size * 1000])
    need("Its debugger is", "off")
    debug = slot("false", "an error page offers customers a console", ["False", 0], wrong_mode=["true"])
    seen = 'exec: "gunicorn": executable file not found in $PATH'
    path = slot(f"{home}/bin", seen, wrong_path=[home, f"{home}/lib"])
    settings = [f"{prefix}_MAX_UPLOAD_KIB={limit}", f"{prefix}_DEBUG={debug}", f"WEB_CONCURRENCY={workers}"]
    service.environment(*settings, f'PATH="{path}:$PATH"')
    installed = plan.source(venv, build_fails(f"COPY failed: stat {home[1:]}: file does not exist"), wheels)
    plan.write(f"""
        COPY --from={installed} {home} {home}
        # This reads the {prefix}_ variables.
        COPY deploy/gunicorn.conf.py /etc/{service.name}/
    """)
    service.run(["gunicorn", "--config", f"/etc/{service.name}/gunicorn.conf.py"], [f"{package}.wsgi:application"])
