import contextlib
import ssl

import openai
import pytest

from envhost.client import Client
from harness.service import COUNTER, Service, free_port
from tests.manual.blocks import changed, find
from tests.proxy.model_server import ModelServer
from tests.support.keys import with_admin

MODEL_KEY = "sk-the-operators-own-key"
ROLES = {
    **{kind: f'model = "{kind}"' for kind in ("vllm", "sglang", "openai", "reasoning", "terse", "deaf")},
    "plain": 'model = "vllm"\ncapture = "text"',
    "misstarted": 'model = "deaf"',
    "speculative": 'model = "vllm"',
    "hasty": 'model = "vllm"\ntimeout_s = 0.3',
    "elsewhere": 'model = "vllm"\nenvs = ["chess"]',
}


class ProxyService(Service):
    def __init__(self, folder, url):
        super().__init__(folder, [COUNTER], access="keys", config=folder / "envhost.toml")
        self.gateway_module, self.llama_port = "envhost_gateway", free_port()
        opened = 'api_key_env = "MODEL_KEY"\nproxy = true'
        tables = [f'[models.{role}]\nurl = "{url}"\n{opened}\n{more}' for role, more in ROLES.items()]
        tables.append(f'[models.judge]\nurl = "{url}"\nmodel = "vllm"')
        for role, port in {"down": free_port(), "llama": self.llama_port}.items():
            tables.append(f'[models.{role}]\nurl = "http://127.0.0.1:{port}/v1"\nmodel = "any"\n{opened}')
        tables.append(
            changed(
                find("docs/guides/training/model-proxy.md", "toml")[0].text,
                ("http://127.0.0.1:8080/v1", url),
                ("my-model", "vllm"),
            )
        )
        (folder / "envhost.toml").write_text("\n".join(tables))

    @property
    def variables(self):
        return super().variables | {"MODEL_KEY": MODEL_KEY}

    @contextlib.contextmanager
    def other_gateway(self, module="envhost_gateway", **settings):
        self.gateway_module = module
        url, process = self.second_gateway(**settings)
        try:
            yield url
        finally:
            process.kill()

    def _spawn(self, module, *arguments, variables=None):
        module = self.gateway_module if module == "envhost_gateway" else module
        return super()._spawn(module, *arguments, variables=variables)


@pytest.fixture(scope="package")
def running_server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def server(running_server):
    for noted in (running_server.requests, running_server.headers, running_server.samples, running_server.script):
        noted.clear()
    return running_server


@pytest.fixture(scope="package")
def service(tmp_path_factory, running_server):
    with with_admin(ProxyService(tmp_path_factory.mktemp("proxy"), running_server.url)) as running:
        yield running


@pytest.fixture(scope="package")
def client(service):
    with Client(service.url, api_key=service.admin_key) as connected:
        yield connected


@pytest.fixture
def session(client, server):
    with client.create("counter", options={"goal": 3}) as created:
        yield created


@pytest.fixture(scope="package")
def openai_client(service):
    http = openai.DefaultHttpxClient(trust_env=False, verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    with openai.OpenAI(base_url=service.url, api_key=service.admin_key, http_client=http, max_retries=0) as made:
        yield made


@pytest.fixture
def model_of(openai_client, session):
    """The `openai` client for a role, in the test's session. It makes no retry unless that is asked for."""
    return lambda role, **options: openai_client.with_options(base_url=session.openai_url(role), **options)


@pytest.fixture
def post(service, session):
    """Sends a body, and returns the response."""

    def send(role, body, **options):
        return service.http.post(f"{session.openai_url(role)}/chat/completions", json=body, **options)

    return send
