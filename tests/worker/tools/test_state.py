"""A tool may change its job's state, and nothing that another job would see."""

import hashlib
import os
from contextlib import closing

import pytest

from gridledger.common.job_state import StoredState
from gridledger.config.case import Case
from gridledger.config.specs import ModelSpec, ToolSpec
from gridledger.worker.tools.module_state import ModuleState, SharedStateError
from gridledger.worker.tools.runner import JobData, ToolRunner, ToolViolation

MODULE = """
import collections, dataclasses, enum, functools, itertools, logging, re, sqlite3, threading, pydantic
import contextvars, queue, xml.etree.ElementTree
DB, COUNT, CLIENT, LOG = {"orders": {"A": ["placed"]}}, 0, None, logging.getLogger("shop")
IDS, QUEUE, BY_NAME = itertools.count(), collections.deque(), collections.defaultdict(list)
MEMORY, PATTERN = sqlite3.connect(":memory:"), re.compile("a")
MEMORY.execute("CREATE TABLE t (a)")

@dataclasses.dataclass(slots=True)
class Order:
    paid: bool = False

class Shop(pydantic.BaseModel):
    open: bool = True
    _sold: list = []

class Store:
    seen = []
    @functools.cached_property
    def size(self):
        return 3

class Flag(enum.Flag):
    A, B = 1, 2

def remember(item, items=[]):
    items.append(item)

def counter():
    calls = []
    return lambda: calls.append(1)

ORDER, SHOP, STORE, tick = Order(), Shop(), Store(), counter()
TICKETS, LAYERS, TABLE = queue.Queue(), collections.ChainMap({}), collections.UserDict()
NUMBERS, NEXT, XML = (n for n in range(9)), iter([1, 2]), xml.etree.ElementTree.fromstring("<a><b/></a>")
LOCAL, VARIABLE, add = threading.local(), contextvars.ContextVar("v"), functools.partial(list.append, [])
DB["itself"], PLAIN = DB, {"a": []}
"""
LIBRARIES = """
import duckdb, httpx, io, numpy, openpyxl, pandas, pyarrow, scipy.sparse, sqlalchemy, sqlalchemy.orm as orm
from random import choice

class Base(orm.DeclarativeBase): ...

class Order(Base):
    __tablename__ = "orders"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)

ENGINE, UNOPENED = sqlalchemy.create_engine("sqlite://"), sqlalchemy.create_engine("sqlite://")
Base.metadata.create_all(ENGINE)
Session, MEMORY = orm.sessionmaker(ENGINE), duckdb.connect()
MEMORY.execute("CREATE TABLE t AS SELECT 1 AS a")
FRAME, ARRAY = pandas.DataFrame({"a": [1, 2], "b": ["x", "y"]}), numpy.zeros((2, 2))
SPARSE, ARROW = scipy.sparse.lil_array((2, 2)), pyarrow.table({"a": [1]})
BOOK, NOTES, IS_NEW = openpyxl.Workbook(), io.StringIO(), Order.id > 0
CLIENT, RANDOM = httpx.Client(verify=False), numpy.random.default_rng()
"""
TOOLS = """
from __future__ import annotations
import functools
from gridledger import Job

@functools.cache
def prices():
    return {"A": 1}

def run(code: str, job: Job):
    return eval(code)
"""


def changed_by(code, module=MODULE):
    namespace, state = {"__name__": __name__}, ModuleState()
    exec(module, namespace)
    state.watch(namespace)
    state.loaded()
    exec(code, namespace)
    try:
        state.end_call()
    except SharedStateError as error:
        assert "job.state" in str(error)
        return str(error).split("`")[1]
    finally:
        namespace["MEMORY"].close()
    return None


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("DB['orders']['A'][0] = 'cancelled'", "DB"),
        ("PLAIN['a'].append(1)", "PLAIN"),
        ("COUNT += 1", "COUNT"),
        ("CLIENT = 'A'", "CLIENT"),
        ("NEW = 1", "NEW"),
        ("next(IDS)", "IDS"),
        ("QUEUE.append(1)", "QUEUE"),
        ("BY_NAME['a'].append(1)", "BY_NAME"),
        ("MEMORY.execute('INSERT INTO t VALUES (1)')", "MEMORY"),
        ("ORDER.paid = True", "ORDER"),
        ("SHOP.open = False", "SHOP"),
        ("STORE.seen.append(1)", "Store"),
        ("remember(1)", "remember"),
        ("tick()", "tick"),
        ("SHOP._sold.append(1)", "SHOP"),
        ("TICKETS.put(1)", "TICKETS"),
        ("LAYERS['a'] = 1", "LAYERS"),
        ("TABLE['a'] = 1", "TABLE"),
        ("next(NUMBERS)", "NUMBERS"),
        ("next(NEXT)", "NEXT"),
        ("XML[0].set('a', '1')", "XML"),
        ("LOCAL.order = 1", "LOCAL"),
        ("VARIABLE.set(1)", "VARIABLE"),
        ("add(1)", "add"),
        ("TICKETS.qsize(), LAYERS.get('a'), TABLE.get('a'), XML.find('b').get('a'), VARIABLE.get(0)", None),
        ("DB['orders']['A'], BY_NAME['a'], STORE.size, SHOP.model_dump(), Shop(), Flag.A | Flag.B", None),
        ("LOG.debug('a'), PATTERN.match('a'), MEMORY.execute('SELECT * FROM t').fetchall()", None),
        ("CLIENT = LOCAL.client = threading.Lock()", None),
    ],
)
def test_a_change_to_a_global_is_noticed_and_reading_one_is_not(code, name):
    assert changed_by(code) == name


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("MEMORY.execute('UPDATE t SET a = 2')", "MEMORY"),
        ("duckdb.sql('CREATE OR REPLACE TABLE t AS SELECT random()')", "duckdb.sql"),
        ("(lambda session: (session.add(Order()), session.commit()))(Session())", "ENGINE"),
        ("Base.metadata.create_all(UNOPENED)", "UNOPENED"),
        ("FRAME.loc[0, 'b'] = 'z'", "FRAME"),
        ("ARRAY[1, 1] = 1", "ARRAY"),
        ("SPARSE[1, 1] = 1", "SPARSE"),
        ("BOOK.active['A1'] = 1", "BOOK"),
        ("NOTES.write('a')", "NOTES"),
        ("ARROW = ARROW.slice(1)", "ARROW"),
        ("MEMORY.sql('FROM t').fetchall(), UNOPENED.connect().close()", None),
        ("Session().query(Order).where(IS_NEW).all()", None),
        ("FRAME.groupby('b').sum(), FRAME.a, FRAME.loc[1], ARRAY.T.sum(), SPARSE[0, 0], ARROW.to_pylist()", None),
        ("CLIENT.cookies.set('a', '1'), RANDOM.random(), choice('ab')", None),
    ],
)
def test_so_is_a_change_to_a_librarys_data_or_to_a_database_in_memory(code, name):
    assert changed_by(code, LIBRARIES) == name


@pytest.mark.slow
def test_a_jobs_state_goes_from_call_to_call_and_nothing_else_does(tmp_path):
    files = {"tools.py": TOOLS, "late.py": "SEEN = []"}
    hashes = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in files.items()}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    code = {"code_path": str(tmp_path / "tools.py"), "code_sha256": hashes.pop("tools.py"), "code_imports": hashes}
    tool = ToolSpec(name="run", function="tools.py:run", takes_job=True, **code)
    job = JobData(Case("7", None, {}).to_bytes(), StoredState(b'{"n":1}'))

    def run(*codes):
        calls = [{"id": str(n), "name": "run", "arguments": {"code": each}} for n, each in enumerate(codes)]
        results = runner.results(ModelSpec(name="any", tools=(tool,)), calls, job)
        return [(each["content"], each.get("state_changes")) for each in results]

    with closing(ToolRunner(os.environ)) as runner:
        assert list(runner.declaration(tool)["parameters"]["properties"]) == ["code"]
        assert run("job.state.update(n=2) or 1 / 0", "job.state['n'], job.case.id") == [
            ("Error: ZeroDivisionError: division by zero", '[{"op":"replace","path":"/n","value":2}]'),
            ('[2,"7"]', None),
        ]
        assert run("job.state['n'], prices(), prices(), prices.cache_info().hits") == [('[1,{"A":1},{"A":1},1]', None)]
        for code, why in {
            "prices().clear()": "what `prices` has cached",
            "__import__('late').SEEN.append(1)": "`SEEN`, a global of late.py",
            "job.state.update(n={1})": "must be JSON",
            "job.state.update(n='.' * 2**24)": "over the limit of 16 MiB",
        }.items():
            with pytest.raises(ToolViolation, match=why):
                run(code)
        assert run("prices()") == [('{"A":1}', None)]
