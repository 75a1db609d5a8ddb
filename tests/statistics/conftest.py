import pytest

from harness.service import Service
from tests.support.groups import SCRIPTED
from tests.support.postgres import Postgres


@pytest.fixture(scope="package", params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def service(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("statistics")
    if request.param == "sqlite":
        with Service(folder, [SCRIPTED]) as running:
            yield running
    else:
        with Postgres() as postgres, Service(folder, [SCRIPTED], database_url=postgres.new_database()) as running:
            yield running
