import hashlib
import json
import os
import re
import shutil

import pytest

from gridledger.audit import rules
from gridledger.audit.bundle import write_bundle
from gridledger.audit.verify import verify
from gridledger.ledger.apply_entry import EFFECTS
from gridledger.ledger.chain import FORMAT, Checkpoint
from gridledger.ledger.store import Ledger
from gridledger.ledger.writes import admission, receipts
from support.forgery import Bundle
from support.paths import ROOT
from support.runs import admit, answer, finish_run, plan_run

# Entries: 1 plan, 2 start, then request, receipt and grade for each of three jobs, and 12 stop.
SECOND_RECEIPT = 7


@pytest.fixture
def finished(ledger):
    finish_run(ledger, plan_run(ledger))
    return Checkpoint.of(ledger.find("run"))


def tamper(ledger, *statements):
    """As someone who owns the database would."""
    if ledger.database.path:
        unguard = [f"DROP TRIGGER {t}_no_{change}" for t in ("entries", "blobs") for change in ("update", "delete")]
    else:
        unguard = ["DROP FUNCTION gridledger_refuse CASCADE"]
    with ledger.database.writing() as sql:
        for statement in (*unguard, *statements):
            sql.connection.exec_driver_sql(statement)


def as_bytes(ledger, data):
    return f"x'{data.hex()}'" if ledger.database.path else f"decode('{data.hex()}', 'hex')"


def line_at(ledger, seq):
    with ledger.database.reading() as sql:
        return sql.connection.exec_driver_sql(f"SELECT line FROM entries WHERE seq = {seq}").scalar()


@pytest.mark.parametrize("seq", [1, SECOND_RECEIPT, 12])
def test_an_edited_entry_is_named(ledger, db_url, finished, seq):
    edited = line_at(ledger, seq).replace(b'"time":"2', b'"time":"1')
    tamper(ledger, f"UPDATE entries SET line = {as_bytes(ledger, edited)} WHERE seq = {seq}")
    found = verify(db_url, "run")
    assert (found.ok, found.entry) == (False, seq)


def test_a_deleted_entry_is_named(ledger, db_url, finished):
    tamper(ledger, "DELETE FROM entries WHERE seq = 5")
    assert verify(db_url, "run").entry == 5


def test_swapped_entries_are_named(ledger, db_url, finished):
    tamper(ledger, *(f"UPDATE entries SET seq = {new} WHERE seq = {old}" for old, new in ((4, 99), (7, 4), (99, 7))))
    assert verify(db_url, "run").entry == 4


def test_an_edited_reply_is_named_by_its_receipt(ledger, db_url, finished):
    sha256 = json.loads(line_at(ledger, SECOND_RECEIPT))["reply_sha256"]
    tamper(ledger, f"UPDATE blobs SET data = {as_bytes(ledger, b'a better answer')} WHERE sha256 = '{sha256}'")
    found = verify(db_url, "run")
    assert found.entry == SECOND_RECEIPT and sha256 in found.problem


@pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)
def test_a_blob_whose_base_is_not_text_is_named(ledger, db_url, finished):
    sha256 = json.loads(line_at(ledger, SECOND_RECEIPT))["reply_sha256"]
    tamper(ledger, f"UPDATE blobs SET base = x'00ff' WHERE sha256 = '{sha256}'")
    assert verify(db_url, "run").entry == SECOND_RECEIPT


@pytest.mark.parametrize(
    ("statement", "place"),
    [
        ("UPDATE jobs SET outcome = 'empty' WHERE number = 1000000000002", "(a, case 2, repeat 1): its outcome"),
        ("DELETE FROM jobs WHERE number = 1000000000002", "(a, case 2, repeat 1): it is missing"),
        ("UPDATE grades SET score = 0.5 WHERE job = 1000000000003", "grades (a, case 3, repeat 1): its score"),
        ("UPDATE attempts SET cost_pico = 1", "attempts (a, case 1, repeat 1): its cost_pico"),
        ("UPDATE lanes SET answered = 2", "lanes: its answered"),
        ("UPDATE runs SET known_pico = 0", "the run's row: its known_pico"),
    ],
)
def test_an_edited_row_is_named(ledger, db_url, finished, statement, place):
    tamper(ledger, statement)
    assert place in verify(db_url, "run").problem


def test_a_checkpoint_matches_any_later_chain(ledger, db_url):
    jobs = plan_run(ledger)
    early = Checkpoint.of(ledger.find("run"))
    finish_run(ledger, jobs)
    assert verify(db_url, "run", early)
    assert verify(db_url, "run", Checkpoint(early.size, "f" * 64)).entry == early.size


def test_the_entries_after_a_checkpoint_are_counted(bundle, project):
    planned = Checkpoint(1, bundle.entries[1]["prev"])
    assert [bundle.verify(each).entries_after_checkpoint for each in (planned, bundle.checkpoint, None)] == [
        11,
        0,
        None,
    ]
    assert "not vouch for its 11 later entries" in project.cli("verify", bundle.folder, "--checkpoint", planned).stdout


def test_every_kind_of_entry_has_a_rule_or_a_stated_exemption():
    assert sorted([*rules.RULES, *rules.EXEMPT]) == sorted(EFFECTS)
    manual = (ROOT / "docs/reference/ledger.md").read_text(encoding="utf-8")
    table = manual.partition("### The rules")[2].partition("\n## ")[0]
    first_cells = "".join(re.findall(r"^\| (`.*?) \|", table, re.MULTILINE))
    assert sorted(re.findall(r"`(\w+)`", first_cells)) == sorted(EFFECTS)


def test_an_admission_beyond_the_budget_is_caught(ledger, db_url, monkeypatch):
    jobs = plan_run(ledger, budget="0.0005")
    monkeypatch.setattr(admission, "fits_budget", lambda *_: True)
    with ledger.write("run") as state:
        assert admit(state, jobs[0], "fits") and admit(state, jobs[1], "does-not")
    assert verify(db_url, "run").problem == "entry 4: it was admitted beyond the budget."


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    with Ledger(f"{folder}/ledger.db", create=True) as ledger:
        finish_run(ledger, plan_run(ledger))
        with ledger.read("run") as state:
            write_bundle(state, folder / "bundle", {})
            return folder / "bundle", Checkpoint.of(state.run)


@pytest.fixture
def bundle(written, tmp_path):
    return Bundle(shutil.copytree(written[0], tmp_path / "bundle"), written[1])


def test_a_bundle_checks_out_with_hashlib_alone(bundle):
    head = "0" * 64
    for seq, line in enumerate((bundle.folder / "ledger.jsonl").read_bytes().splitlines(), 1):
        entry = json.loads(line)
        assert (entry["seq"], entry["prev"]) == (seq, head)
        head = hashlib.sha256(line).hexdigest()
        for sha256 in (value for field, value in entry.items() if field.endswith("_sha256")):
            assert hashlib.sha256((bundle.folder / "blobs" / sha256).read_bytes()).hexdigest() == sha256
    assert f"{seq}:{head}" == str(bundle.checkpoint) == bundle.verify(bundle.checkpoint).checkpoint


def test_a_cut_tail_fails_against_a_checkpoint(bundle):
    bundle.rewrite(bundle.entries[:8])
    assert bundle.verify()
    assert bundle.verify(bundle.checkpoint).entry == 9


def test_a_rewritten_chain_fails_against_a_checkpoint(bundle, project):
    bundle.entries[SECOND_RECEIPT - 1]["millis"] = 1
    bundle.rewrite(bundle.entries)
    project.cli("verify", bundle.folder)
    failed = project.cli("verify", bundle.folder, "--checkpoint", bundle.checkpoint, expect=1)
    assert "entry 12" in failed.stdout and "rewritten" in failed.stdout


def other(entries, kind, **fields):
    return {"kind": kind, "time": entries[0]["time"], **fields}


def failed(entries):
    """Five entries, in which the first job is lost and re-asked."""
    job, attempt = entries[2]["job"], entries[2]["attempt"]
    lost = other(entries, "lost", job=job, attempt=attempt, error="died")
    return [*entries[:3], lost, other(entries, "reask", jobs=[job], outcomes=["lost"])]


def adopted(entries, **fields):
    """A sound `adopt` for the first job, but for these fields."""
    kept = {name: entries[2][name] for name in ("job", "model", "case", "repeat", "request_sha256")}
    kept |= {name: entries[3][name] for name in ("result", "status", "text_sha256", "reply_sha256")}
    entry = other(entries, "adopt", **kept, attempt="reused", origin="reused") | {"from": {"run": "old"}} | fields
    return {name: value for name, value in entry.items() if value is not None}


def parked(entries, model="a"):
    return other(entries, "park", lane=1, model=model, reason="no credit")


@pytest.mark.parametrize(
    ("forge", "entry", "fault"),
    [
        (lambda e: e[:2] + e[3:], 3, "a receipt with no request"),
        (lambda e: [*e[:4], e[3]], 5, "a second receipt"),
        (lambda e: [*e[:5], e[2] | {"attempt": "again"}], 6, "already has an answer"),
        (lambda e: [*e[:2], e[2] | {"prompt_sha256": e[5]["prompt_sha256"]}], 3, "not the request that was planned"),
        (lambda e: [*e[:2], e[2] | {"reserved_usd": "0"}], 3, "reserves less"),
        (lambda e: [*e[:3], e[3] | {"line": "released"}], 4, "on a line that its result rules out"),
        (lambda e: [*e[:3], e[3] | {"cost_usd": "-1"}], 4, "'cost_usd' is not of the right form"),
        (lambda e: [*e[:5], e[4]], 6, "a grade that was not due"),
        (lambda e: [*e[:5], e[11]], 6, "complete with jobs still to do"),
        (lambda e: [*e[:5], e[1] | {"kind": "reask", "jobs": [e[2]["job"]]}], 6, "re-asks a job that has not failed"),
        (lambda e: [e[0] | {"format": FORMAT + 1}], 1, "newer gridledger"),
        (
            lambda e: [*e[:3], e[3] | {"reply_sha256": "../checkpoint.txt"}],
            4,
            "'reply_sha256' is not of the right form",
        ),
        (lambda e: [e[0] | {"plan_sha256": e[3]["reply_sha256"]}], 1, "cannot be applied"),
        (lambda e: [e[0], e[1] | {"driver": "nobody"}], 2, "its driver"),
        (lambda e: [*e, other(e, "drain", reason="stop")], 13, "drains a run that is not running"),
        (lambda e: [*e[:2], parked(e, "b")], 3, "parks a model that is not in the plan"),
        (lambda e: [*e[:2], parked(e), parked(e)], 4, "replaces the reason"),
        (lambda e: [*failed(e)[:4], failed(e)[4] | {"outcomes": ["timeout"]}], 5, "misstates how a job failed"),
        (lambda e: [*failed(e), adopted(e, attempt=e[2]["attempt"])], 6, "takes the id of a call"),
        (lambda e: [e[0], adopted(e, case="2")], 2, "names another job"),
        (lambda e: [e[0], adopted(e, attempt="imported", origin="imported")], 2, "imports for a model that is called"),
        (lambda e: [e[0], adopted(e, request_sha256=None)], 2, "does not say what it reuses"),
        (lambda e: [e[0], e[3] | {"kind": "orphan", "job": 7, "fits_job": True}], 2, "fit a job that sends nothing"),
        (lambda e: [*e[:4], e[4] | {"grades": [e[4]["grades"][0] | {"name": "kind"}]}], 5, "another view's name"),
        (lambda e: [*e[:3], other(e, "reconcile", billed_usd="0", final=True)], 4, "a bill while calls are open"),
        (lambda e: [*failed(e)[:4], failed(e)[3] | {"kind": "reconcile", "cost_usd": "0"}], 5, "no generation id"),
    ],
)
def test_a_well_linked_chain_that_breaks_the_protocol_fails(bundle, forge, entry, fault):
    bundle.rewrite(forge(bundle.entries))
    found = bundle.verify()
    assert found.entry == entry and fault in found.problem


@pytest.mark.slow
def test_no_field_of_any_type_makes_verify_crash(bundle):
    for index in (0, 2, 3, 4):
        for field in bundle.entries[index].keys() - {"seq", "prev"}:
            forged = [*bundle.entries[:index], bundle.entries[index] | {field: {"": [None]}}]
            bundle.rewrite(forged)
            assert bundle.verify().entry == index + 1, field


def test_an_edited_link_is_blamed_on_its_own_entry(bundle):
    path = bundle.folder / "ledger.jsonl"
    path.write_text(path.read_text().replace(bundle.entries[4]["prev"], "a" * 64))
    assert bundle.verify().entry == 5


def test_line_ends_from_windows_change_nothing(bundle):
    path = bundle.folder / "ledger.jsonl"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert bundle.verify(bundle.checkpoint)


def test_an_edited_copy_of_the_grid_fails(bundle):
    (grid,) = (bundle.folder / "grid").iterdir()
    grid.write_text("budget: 0")
    assert bundle.verify().problem.startswith("grid/")


@pytest.mark.parametrize("make", [os.symlink, lambda _, path: os.mkfifo(path)], ids=["link", "pipe"])
def test_only_plain_files_inside_a_bundle_are_read(bundle, tmp_path, make):
    blob = bundle.folder / "blobs" / bundle.entries[3]["reply_sha256"]
    make(blob.rename(tmp_path / "outside"), blob)
    assert "not a plain file" in bundle.verify().problem


def test_a_linked_blob_folder_is_not_followed(bundle, tmp_path):
    blobs = bundle.folder / "blobs"
    blobs.symlink_to(blobs.rename(tmp_path / "outside"))
    assert "not a plain file" in bundle.verify().problem


def test_a_repeated_write_appends_nothing(ledger):
    (job,) = plan_run(ledger, cases=1)
    sizes = []
    for _ in range(2):
        with ledger.write("run") as state:
            admission = admit(state, job, "the-same")
            sizes.append(state.run.size)
    for _ in range(2):
        with ledger.write("run") as state:
            receipts.record(state, admission.reservation, answer())
            sizes.append(state.run.size)
    assert sizes == [3, 3, 4, 4]
