"""One pass over a run, which fills every model's accumulators."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection

from ...common import exact_json
from ...common.statistics import Sample
from ...ledger.agent_history import used_replies
from ...ledger.queries.job_records import JobRecord
from ...ledger.receipt import ANSWERS, FAILURES, Result
from ...ledger.run_state import RunState
from ...ledger.tables import GradeRow
from ..job_score import is_out_of_turns, job_cost, own_calls, score_job
from ..job_steps import conversation_lanes
from ..near_misses.find import near_misses
from .accumulators import CallAccumulator, GroupAccumulator, ScoreAccumulator, fingerprint
from .agent_use import AgentAccumulator
from .aggregates import MEAN, Aggregate, AggregateAccumulator
from .agreement import AgreementAccumulator, ReviewAccumulator
from .amendments import earlier_views
from .call_warnings import ToolAccumulator, WarningAccumulator, tool_use
from .case_walk import CaseJobs, jobs_of, label, labels, walk, with_blobs
from .classification import ClassificationAccumulator
from .grader_metrics import DetailAccumulator, read_detail
from .paired import CaseScores
from .pairwise import PairwiseAccumulator

SERVED_BY = "served_by"

Place = tuple[str, str]  # a breakdown's field, and one of its values


class Cell:
    def __init__(self, views: int) -> None:
        self.calls = CallAccumulator()
        self.scores = [ScoreAccumulator() for _ in range(views)]


class ViewAccumulator:
    """What is counted for a whole model only."""

    def __init__(self, aggregates: list[Aggregate]) -> None:
        self.details = DetailAccumulator()
        self.groups = GroupAccumulator()
        self.repeats_of_cases = GroupAccumulator()
        self.by_repeat: defaultdict[int, Sample] = defaultdict(Sample)
        self.aggregates = {each.name or "": AggregateAccumulator(each) for each in aggregates}


class ModelAccumulator:
    def __init__(self, views: int, aggregates: list[Aggregate]) -> None:
        self.tools = ToolAccumulator()
        self.agent = AgentAccumulator()
        self.out_of_turns = 0
        self.whole = Cell(views)
        self.cells: defaultdict[Place, Cell] = defaultdict(lambda: Cell(views))
        self.views = [ViewAccumulator(aggregates) for _ in range(views)]


def fingerprints(state: RunState, page: list[CaseJobs]) -> dict[int, int]:
    """Of the answers to cases that are in a group, by job."""
    grouped = jobs_of(case for case in page if case.is_grouped)
    answered = (each for each in grouped if each.job.outcome == Result.ANSWERED)
    texts = with_blobs(state, answered, lambda job: job.attempt and job.attempt.text_sha256)
    return {each.job.number: fingerprint(text) for each, text in texts if text}


class RunTotals:
    def __init__(self, state: RunState, split: Collection[str], on_case: Callable[[CaseJobs], None] | None) -> None:
        plan, views = state.plan(), state.reported_views
        self._state, self._views, self._split = state, views, split
        self._fields = [field for field in plan["breakdown"] if field != SERVED_BY]
        self._by_host = SERVED_BY in plan["breakdown"]
        self._has_repeats = plan["repeats"] > 1
        self._details: Counter[tuple[str, DetailAccumulator]] = Counter()
        self._multi_step = conversation_lanes(state)
        self._judges, self._agents = state.judges, {lane.number for lane in state.agents}
        aggregates = [*map(Aggregate, plan.get("aggregate", ()))]
        self.models = {number: ModelAccumulator(len(views), aggregates) for number in state.tested}
        self.by_case = [CaseScores(state.tested) for _ in views]
        self.warnings = {n: WarningAccumulator(state.model(lane), lane.parked) for n, lane in state.lanes.items()}
        self.agreement = AgreementAccumulator(state.views)
        self.reviews = ReviewAccumulator(state)
        self.classification = [ClassificationAccumulator(state, view) for view in views]
        self.pairwise = {view.number: PairwiseAccumulator(state, view) for view in views if view.number in state.rivals}
        self.rejudged: Counter[int] = Counter()  # by judge
        self.near_misses: Counter[tuple[int, int]] = Counter()  # by lane and view
        self.first_case: dict[Place, int] = {}
        self.earlier = earlier_views(state)
        for page in walk(state, fields={*self._fields, *(name for each in aggregates for name in each.fields)}):
            self._add_page(page)
            if on_case:
                for case in page:
                    on_case(case)

    def _add_page(self, page: list[CaseJobs]) -> None:
        answers = fingerprints(self._state, page) if self._views else {}
        for each in self.classification:
            each.add(page)
        missed = near_misses(self._state, jobs_of(page))
        self.near_misses.update((self._state.lane(job).number, view) for job, view in missed)
        sizes = self._add_conversations(page) if self._multi_step or self._judges else {}
        if self._agents:
            self._add_agents(page)
        for case in page:
            places = self._places(case) if self._fields else []
            scores: defaultdict[int, list[list[GradeRow]]] = defaultdict(list)  # by lane, repeat and view
            for record in case.records:
                if self._judges:
                    self._add_judging(record)
                if record.lane.user_lane:
                    self._add_user(record)
                if record.reviews:
                    self.reviews.add(record)
                job = record.job
                sent = sizes.get(job.number, job.prompt_bytes)
                scores[record.lane.number].append(self._add_job(case, record, places, answers.get(job.number), sent))
                for view in self.earlier:
                    view.add(record)
            self._add_case(case, scores)
        for (sha256, accumulator), stored in with_blobs(self._state, self._details, lambda key: key[0]):
            accumulator.add(read_detail(stored), self._details[sha256, accumulator])
        self._details.clear()

    def _add_case(self, case: CaseJobs, scores: dict[int, list[list[GradeRow]]]) -> None:
        for index, by_case in enumerate(self.by_case):
            by_case.add_case(case)
            for lane, of_lane in scores.items():
                repeats = [each[index] for each in of_lane]
                by_case.add_mean(lane, MEAN.of_case(repeats))
                for accumulator in self.models[lane].views[index].aggregates.values():
                    accumulator.add(case, repeats)

    def _places(self, case: CaseJobs) -> list[Place]:
        places = [
            (field, value) for field in self._fields for value in labels(case.fields[field], split=field in self._split)
        ]
        for place in places:
            self.first_case[place] = min(case.row.number, self.first_case.get(place, case.row.number))
        return places

    def _add_conversations(self, page: list[CaseJobs]) -> dict[int, int]:
        """Returns the bytes of text that each job last sent to its own model, where its row has another figure."""
        records, sizes = (each for each in jobs_of(page) if each.job.step or each.lane.number in self._multi_step), {}
        for record, conversation, ends_in_a_call in tool_use(self._state, records):
            sent = "".join(exact_json.as_text(message["content"]) for message in conversation.sent)
            sizes[record.job.number] = len(exact_json.encode_text(sent))
            self.models[record.lane.number].tools.add(conversation, ends_in_a_call)
            self.models[record.lane.number].out_of_turns += is_out_of_turns(record)
        return sizes

    def _add_agents(self, page: list[CaseJobs]) -> None:
        records = (each for each in jobs_of(page) if each.lane.number in self._agents)
        for record, log in with_blobs(self._state, records, lambda job: job.attempt and job.attempt.reply_sha256):
            self.models[record.lane.number].agent.add(record, exact_json.loads(log) if log else None)

    def _add_judging(self, record: JobRecord) -> None:
        self.agreement.add(record)
        for view in (each for each in self._views if each.number in self.pairwise):
            self.pairwise[view.number].add(record, score_job(self._state, record, view))
        job, ended = record.job, set()
        for call in record.attempts:
            if call.lane in self._judges and call.result in (*ANSWERS, *FAILURES):
                self.warnings[call.lane].add(call.result, [call], job.prompt_bytes if call.step == job.step else 0)
                self.rejudged[call.lane] += (call.lane, call.prompt) in ended
                ended.add((call.lane, call.prompt))

    def _add_user(self, record: JobRecord) -> None:
        for call in record.attempts:
            if call.lane == record.lane.user_lane and call.result in (*ANSWERS, *FAILURES):
                self.warnings[call.lane].add(call.result, [call], 0)

    def _add_job(
        self, case: CaseJobs, record: JobRecord, places: list[Place], answer: int | None, sent: int
    ) -> list[GradeRow]:
        model, job, calls, cost = self.models[record.lane.number], record.job, own_calls(record), job_cost(record)
        cells = [model.whole, *map(model.cells.__getitem__, places)]
        if calls and record.lane.number in self._agents:
            replies = [each for each in used_replies(record.attempts) if each.lane == record.lane.number]
            self.warnings[record.lane.number].add(job.outcome, [*replies, record.attempt or calls[0]], 0)
        elif calls:
            self.warnings[record.lane.number].add(job.outcome, calls, sent)
        if self._by_host:
            cells.append(model.cells[SERVED_BY, label(calls[-1].served_by if calls else None)])
        for cell in cells:
            cell.calls.add(job, calls, cost)
        scores = []
        for index, accumulator in enumerate(model.views):
            scores.append(score := score_job(self._state, record, self._views[index]))
            for cell in cells:
                cell.scores[index].add(case.unit, score, cost.known_pico, job.reasked > 0)
            if score.detail_sha256 and index < len(self._state.views):  # a review has no metrics
                self._details[score.detail_sha256, accumulator.details] += 1
            if case.is_grouped:
                accumulator.groups.add(case.unit, record.repeat, score, answer)
            if self._has_repeats:
                accumulator.repeats_of_cases.add(case.row.number, 0, score)
                if score.score is not None:
                    accumulator.by_repeat[record.repeat].add(0, score.score)
        return scores
