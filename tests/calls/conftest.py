import pytest

from tests.calls.chat_server import ChatServer


@pytest.fixture(scope="module")
def chat():
    with ChatServer() as server:
        yield server
