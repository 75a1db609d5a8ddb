import subprocess
import sys


def test_a_start_loads_no_slow_library_that_it_may_never_use():
    modules = "envhost_cli.main, envhost_cli.local.service, envhost_gateway.serving, envhost_worker.worker"
    program = f"import sys, {modules}; print({{'httpx', 'aiohttp', 'docker', 'openai'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
