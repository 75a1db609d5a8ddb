"""A Rails application: gems with native extensions, and assets that a stage on top of them precompiles."""

from envhost_configdebug.formats.dockerfile.expert.images.service import Service
from envhost_configdebug.formats.dockerfile.expert.plan import ImagePlan, build_fails


def describe(plan: ImagePlan) -> None:
    service, need, slot = Service(plan), plan.need, plan.slot
    home, prefix = service.home, service.prefix
    version = need("Its gems are compiled for, and run on, Ruby", f"3.{plan.rng.randint(2, 4)}")
    bundle = need("Gems live, in every stage, in", f"/usr/local/{plan.names.subject()}-gems")
    need("Of the Gemfile's groups, the image leaves out", "development and test, and no other")
    gems, assets, final = plan.stage("gems", "bundle"), plan.stage("assets", "static"), plan.stage("puma", "web")
    service.arguments("MRI_VERSION", version)

    groups = ["development:test", "test:development", '"development test"', '"test development"']
    without = slot(groups[0], "bundler installed other gems than the runtime loads", groups[1:], wrong_mode=["test"])
    plan.write(f"""
        # The full image has the compilers that native extensions need.
        FROM ruby:${{MRI_VERSION}}-trixie AS {gems}
        ENV BUNDLE_PATH={bundle} \\
            BUNDLE_WITHOUT={without} \\
            BUNDLE_FROZEN=true
        WORKDIR {home}
    """)
    plan.in_order(
        "COPY Gemfile Gemfile.lock ./", "RUN bundle install --jobs 4", build_fails("Could not locate Gemfile")
    )
    plan.write(f"\n\n# Precompiling writes public/assets, which is not in the repository.\nFROM {gems} AS {assets}")
    mode = slot(
        "production", build_fails("LoadError: cannot load such file -- web_console"), wrong_mode=["development"]
    )
    compile_assets = f"RUN RAILS_ENV={mode} SECRET_KEY_BASE_DUMMY=1 bin/rails assets:precompile"
    plan.in_order("COPY . .", compile_assets, build_fails("/bin/sh: 1: bin/rails: not found"))

    older = f"3.{int(version[2:]) - 1}"
    tag = service.tag("MRI_VERSION", version, older, "Bundler::GemNotFound, although the gems are in the image")
    plan.write(f"\n\nFROM {service.registry}/ruby:{tag}-slim-trixie AS {final}")
    service.labels()
    service.packages("libpq5", "libyaml-0-2")
    processes = need("Puma runs this many processes", plan.rng.randint(2, 6))
    total = need("All processes together serve this many requests at once", processes * plan.rng.randint(3, 9))
    seen = "the container does not serve the agreed number of requests at once"
    threads = slot(total // processes, seen, stale_total=[total, total // processes + 2])
    days = need("A session lasts", plan.rng.randint(2, 21), "days")
    session = slot(
        days * 1440, "users are signed out at another time than agreed", wrong_unit=[days * 24, days * 86400]
    )
    path = slot(bundle, "Bundler::GemNotFound: no gem is installed", wrong_path=["/usr/local/bundle", "vendor/bundle"])
    running = slot("production", "ActiveRecord connects to a database that does not exist", wrong_mode=["test"])
    service.environment(
        f"{prefix}_SESSION_MINUTES={session}",
        f"BUNDLE_PATH={path}",
        f"BUNDLE_WITHOUT={groups[0]}",
        f"WEB_CONCURRENCY={processes}",
        f"RAILS_MAX_THREADS={threads}",
        f"RAILS_ENV={running}",
    )
    application = plan.source(assets, 'exec: "bin/rails": no such file or directory', gems)
    plan.write(f"""
        WORKDIR {home}
        COPY --from={gems} {bundle} {bundle}
        COPY --from={application} {home} {home}
    """)
    service.run(["bin/rails", "server"], ["--pid", f"{service.data}/puma.pid"])
