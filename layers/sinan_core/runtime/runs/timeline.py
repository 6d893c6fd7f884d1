"""Where a run's time went."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from sinan_core.runtime.journal.contents import Contents
from sinan_core.runtime.journal.entries import Result, Settled, Timed, Wait
from sinan_core.runtime.journal.places import ROOT, Key
from sinan_core.stores.answers import Answer
from sinan_core.stores.record import RunRecord
from sinan_core.types.runs import TimedStep


def timeline(record: RunRecord, journal: Contents, answers: Mapping[str, Answer]) -> list[TimedStep]:
    others = [TimedStep(**vars(each)) for each in journal.all(Timed)]
    steps = [*_calls(record, journal), *others, *_waits(record, journal, answers)]
    return sorted(steps, key=lambda step: step.started)


def _calls(record: RunRecord, journal: Contents) -> Iterator[TimedStep]:
    for conversation in (ROOT, *(call.sub_agent for call in journal.calls(sub_agents=True))):
        depth = conversation.depth
        for _, each in journal.responses(conversation):
            if not each.detached:
                yield TimedStep(
                    "model", each.agent, each.model, depth, each.started, each.ended, each.tokens.to_usage()
                )
        for call, begun in journal.begun_tools(conversation):
            cut_off = Result(failed=True, unknown=not begun.repeatable, ended=record.ended_at)
            result = journal.get(call.result) or (cut_off if record.ended else Result())
            timed = (begun.agent, begun.tool, depth, begun.started, result.ended)
            yield TimedStep("tool", *timed, failed=result.failed, unknown=result.unknown or None)


def _waits(record: RunRecord, journal: Contents, answers: Mapping[str, Answer]) -> Iterator[TimedStep]:
    for key, wait in journal.items(Wait):
        if wait.since is None:  # format 1
            continue
        answer, settled = answers.get(wait.id), journal.get(Key(Settled, key.place))
        ended = wait.until if settled and settled.lapsed else (answer and answer.at) or record.ended_at
        response, _ = journal.call_around(key)
        yield TimedStep(
            "wait", response.agent, wait.kind, key.place.count("/"), wait.since, ended and max(ended, wait.since)
        )
