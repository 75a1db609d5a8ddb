import contextlib

import pytest

from tests.support.keys import client_with_new_key


@pytest.fixture
def agent(service):
    """Makes a key with some quotas, and gives a client that sends it."""
    with contextlib.ExitStack() as clients:
        yield lambda **quotas: clients.enter_context(client_with_new_key(service, **quotas))
