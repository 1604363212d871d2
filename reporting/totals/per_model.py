"""One pass over a run, which fills every model's tallies."""

from collections import Counter, defaultdict
from collections.abc import Collection

from ...ledger.books import Books
from ...ledger.queries.job_records import JobRecord
from ...ledger.receipt import Result
from ...ledger.storage.row_io import chunks
from ..job_score import job_cost, score_job
from .call_warnings import WarningTally
from .calls_and_scores import CallTally, ScoreTally
from .case_groups import GroupTally, fingerprint
from .case_walk import BLOBS_AT_ONCE, CaseJobs, label, labels, read_cases, walk
from .grader_metrics import DetailTally, read_detail
from .replaced_views import earlier_views
from .statistics import Sample

SERVED_BY = "served_by"

Place = tuple[str, str]  # a breakdown's field, and one of its values


class Cell:
    def __init__(self, views: int) -> None:
        self.calls = CallTally()
        self.scores = [ScoreTally() for _ in range(views)]


class ViewTally:
    """What is counted for a whole model only."""

    def __init__(self) -> None:
        self.details = DetailTally()
        self.groups = GroupTally()
        self.repeats_of_cases = GroupTally()
        self.by_repeat: defaultdict[int, Sample] = defaultdict(Sample)


class ModelTally:
    def __init__(self, views: int, max_tokens: int) -> None:
        self.warnings = WarningTally(max_tokens)
        self.whole = Cell(views)
        self.cells: defaultdict[Place, Cell] = defaultdict(lambda: Cell(views))
        self.views = [ViewTally() for _ in range(views)]


class RunTotals:
    def __init__(self, books: Books, split: Collection[str]) -> None:
        plan, views = books.plan(), books.views
        self._books, self._views, self._split = books, views, split
        self._fields = [field for field in plan["breakdown"] if field != SERVED_BY]
        self._by_host = SERVED_BY in plan["breakdown"]
        self._has_repeats = plan["repeats"] > 1
        self._details: Counter[tuple[str, DetailTally]] = Counter()
        self.models = {n: ModelTally(len(views), books.model(lane).max_tokens) for n, lane in books.lanes.items()}
        self.first_case: dict[Place, int] = {}
        self.earlier = earlier_views(books)
        for page in walk(books):
            self._add_page(page)

    def _add_page(self, page: list[CaseJobs]) -> None:
        places, answers = self._places(page), self._fingerprints(page)
        for case in page:
            for record in case.records:
                self._add_job(case, record, places.get(case.row.number, []), answers.get(record.job.number))
                for view in self.earlier:
                    view.add(record)
        for chunk in chunks(self._details.items(), BLOBS_AT_ONCE):
            stored = self._books.read_blobs((sha256 for (sha256, _), _ in chunk))
            for (sha256, tally), jobs in chunk:
                tally.add(read_detail(stored[sha256]), jobs)
        self._details.clear()

    def _places(self, page: list[CaseJobs]) -> dict[int, list[Place]]:
        places = {}
        for row, case in read_cases(self._books, [case.row for case in page] if self._fields else []):
            places[row.number] = [
                (field, value)
                for field in self._fields
                for value in labels(case.fields.get(field), split=field in self._split)
            ]
            for place in places[row.number]:
                self.first_case[place] = min(row.number, self.first_case.get(place, row.number))
        return places

    def _fingerprints(self, page: list[CaseJobs]) -> dict[int, int]:
        texts = {
            record.job.number: attempt.text_sha256
            for case in page
            if case.is_grouped and self._views
            for record in case.records
            if record.job.outcome == Result.ANSWERED and (attempt := record.attempt) and attempt.text_sha256
        }
        prints = {
            sha256: fingerprint(text)
            for chunk in chunks(set(texts.values()), BLOBS_AT_ONCE)
            for sha256, text in self._books.read_blobs(chunk).items()
        }
        return {job: prints[sha256] for job, sha256 in texts.items()}

    def _add_job(self, case: CaseJobs, record: JobRecord, places: list[Place], answer: int | None) -> None:
        model, job, attempt, cost = self.models[record.lane.number], record.job, record.attempt, job_cost(record)
        cells = [model.whole, *[model.cells[place] for place in places]]
        if attempt:
            model.warnings.add(job, attempt)
        if self._by_host:
            cells.append(model.cells[SERVED_BY, label(attempt and attempt.served_by)])
        for cell in cells:
            cell.calls.add(job.outcome, attempt, cost)
        for index, view in enumerate(self._views):
            score, tally = score_job(self._books, record, view), model.views[index]
            for cell in cells:
                cell.scores[index].add(case.unit, score, cost.known_pico, job.reasked > 0)
            if score.detail_sha256:
                self._details[score.detail_sha256, tally.details] += 1
            if case.is_grouped:
                tally.groups.add(case.unit, record.repeat, score, answer)
            if self._has_repeats:
                tally.repeats_of_cases.add(case.row.number, 0, score)
                if score.score is not None:
                    tally.by_repeat[record.repeat].add(0, score.score)
