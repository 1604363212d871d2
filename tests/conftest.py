import signal

import pytest

from gridledger.ledger.store import Ledger
from gridledger.simulator.server import Simulator
from support.finished_run import finished, finished_on_postgres, on_each_database  # noqa: F401
from support.project import Project
from support.servers import Postgres, Redis, skipping_if_missing


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    yield made
    made.close()


@pytest.fixture
def sim():
    """Answers OK to everything until it is configured."""
    with Simulator() as simulator:
        yield simulator


@pytest.fixture(scope="session")
def postgres():
    with skipping_if_missing(), Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    with skipping_if_missing(), Redis() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty database of this test's own."""
    url = postgres.new_database()
    yield url
    postgres.start()  # the test may have left it stopped
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgres"])
def db_url(request, tmp_path):
    """An empty ledger on each database in turn."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path}/.gridledger/ledger.db"


def pytest_configure():
    """Under nohup the commands would inherit an ignored SIGHUP, and honour it. A handler is not inherited."""
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that needs a server is slow, whether it names the server's fixture or gets it through a parameter."""
    for item in items:
        given = item.callspec.params if hasattr(item, "callspec") else {}
        names = {*item.fixturenames, given.get("db_url"), given.get("on_each_database")}
        if names & {"postgres", "redis", "finished_on_postgres"}:
            item.add_marker("slow")


@pytest.fixture
def ledger(db_url):
    with Ledger(db_url, create=True) as opened:
        yield opened
