"""Gives a model the answers in a file, which were made and paid for elsewhere."""

from ...common import exact_json
from ...common.display_text import counted
from ...common.errors import error_at
from ...common.usd import to_pico, usd_text
from ...config.cases.imported_answers import AnswerFile, ImportedAnswer, read_answers
from ...ledger.chain import EntryData, digest
from ...ledger.job_numbers import job_number
from ...ledger.queries.job_records import cases_by_id
from ...ledger.receipt import FAILURES, Result
from ...ledger.run_state import RunState
from ...ledger.states import PENDING
from ...ledger.storage.row_io import chunks
from ...ledger.tables import Lane
from ...ledger.writes import plans

_CUT_AT_THE_CAP = {"length", "max_tokens", "max_output_tokens"}


def import_answers(state: RunState, lane: Lane, source: AnswerFile) -> list[str]:
    """Returns notes for the user."""
    path, repeats, matched, skipped, most_repeats, failed = source.path, state.plan()["repeats"], 0, 0, 0, 0
    for answers in chunks(read_answers(source, [])):
        cases = cases_by_id(state, [answer.case for answer in answers])
        most_repeats = max([most_repeats, *(answer.repeat for answer in answers if answer.case in cases)])
        planned = {
            job_number(lane.number, answer.repeat, cases[answer.case].number): answer
            for answer in answers
            if answer.case in cases and answer.repeat <= repeats
        }
        state.load(planned)
        for number, answer in planned.items():
            _import(state, number, answer)
            failed += answer.outcome in FAILURES
        state.flush()
        matched, skipped = matched + len(planned), skipped + len(answers) - len(planned)
    if not matched:
        raise error_at(path.name, "no row's `case` is the id of one of the grid's cases.")
    notes = []
    if skipped:
        notes.append(f"{path.name}: passed over {counted(skipped, 'answer')} for cases or repeats not in the grid.")
    if most_repeats > repeats:
        notes.append(f"{path.name} has up to {most_repeats:,} answers to a case. To grade all, set `repeats` to that.")
    if failed:
        notes.append(f"{path.name} has {counted(failed, 'failed call')}. Each counts as an empty answer, and scores 0.")
    if lane.pending:
        notes.append(f"{path.name} has no answer for {lane.pending:,} of {lane.name}'s jobs, which stay pending.")
    return notes


def _import(state: RunState, number: int, answer: ImportedAnswer) -> None:
    job, text = state.job(number), exact_json.encode_text(answer.text)
    if job.outcome != PENDING:
        if answer.outcome not in FAILURES and state.attempts(number)[job.attempt or ""].text_sha256 != digest(text):
            message = f"the run already holds another answer for case {answer.case!r}. Import it under a new `name`."
            raise error_at(answer.place, message)
        return
    was_cut = (answer.finish_reason or "").lower() in _CUT_AT_THE_CAP
    result = Result.EMPTY if not answer.text.strip() else Result.TRUNCATED if was_cut else Result.ANSWERED
    if answer.outcome in FAILURES:  # its text is what had streamed in
        plans.adopt_imported(state, number, Result.EMPTY, answer.outcome, b"", _figures(answer))
    else:
        result = Result(answer.outcome) if answer.outcome in (Result.TRUNCATED, Result.FILTERED) else result
        plans.adopt_imported(state, number, result, answer.finish_reason, text, _figures(answer))


def _figures(answer: ImportedAnswer) -> EntryData:
    figures: EntryData = {name: int(value) for name, value in answer.figures.items() if name.endswith("_tokens")}
    if "seconds" in answer.figures:
        figures["millis"] = round(answer.figures["seconds"] * 1000)
    if "cost_usd" in answer.figures:
        figures["elsewhere_usd"] = usd_text(to_pico(answer.figures["cost_usd"]))
    return figures
