"""The tool, first state and grader of the episodes."""

import time

import gridledger


def start(case):
    return {"owner": case.id, "refunds": []}


def refund(amount: int, job: gridledger.Job) -> str:
    job.state["refunds"].append([job.case.id, amount])
    time.sleep(job.case.fields.get("seconds", 0))  # so that a kill can fall between the change and its record
    return f"question {job.state['owner']}"


def grade(case, answer):
    return [owner for owner, _ in answer.state["refunds"]] == [case.id] * 3
