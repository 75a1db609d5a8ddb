"""Keys for a service in `keys` mode."""

from harness.calls import new_id, ok
from harness.service import http_client


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def with_admin(service):
    """The service, whose own client now sends `service.admin_key`. It need not be running."""
    service.admin_key = service.command("keys", "create", "boss", "--admin", check=True).stdout.strip()
    service.http.headers.update(bearer(service.admin_key))
    return service


def client_with_new_key(service, **quotas):
    """An HTTP client that sends a new key. It has that key's `key`, its `name`, and its id as `owner`."""
    made = ok(service.http.post("/v1/keys", json={"name": new_id(), **quotas}), 201)
    client = http_client(service.url, headers=bearer(made["key"]))
    client.key, client.name, client.owner = made["key"], made["name"], made["key_id"]
    return client
