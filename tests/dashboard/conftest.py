import pytest

from tests.dashboard.browsing import Visitor, chromium
from tests.support.postgres import Postgres


@pytest.fixture(scope="module")
def browser():
    """One for each module, because Playwright keeps an event loop running, which asynchronous tests cannot bear."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Makes visitors. A console error or an outside request fails the test."""
    visitors = []

    def make(url, **options):
        visitors.append(Visitor(browser, url, **options))
        return visitors[-1]

    yield make
    errors = [error for visitor in visitors for error in visitor.errors]
    for visitor in visitors:
        visitor.context.close()
    assert errors == []


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def database(request):
    """The settings that give a module's service an empty archive of each kind, for pages that query the archive."""
    return {"database_url": request.getfixturevalue("postgres").new_database()} if request.param == "postgresql" else {}
