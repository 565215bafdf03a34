"""Takes a learner through labels in time order, and gives each a verdict. Times are nanoseconds."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from softgauge.data.label_faults import BELIEVED_AFTER, LabelCheck
from softgauge.inference.learner import FAR, Example, Issued, Knowledge, Learner, State
from softgauge.inference.learning_events import DAWN, LearningEvents

USED = ""
EXCLUDED, OUTSIDE_LIMITS = "in an excluded period", "outside its limits"
PAUSED, NO_ESTIMATE = "learning was paused", "no estimate on its row"
MOST_NAMED = 200  # of the labels that were left out

_MOST_DOUBTED = max(BELIEVED_AFTER.values())


class Verdict(NamedTuple):
    """On one label, when it fell due."""

    known: Knowledge  # after it
    fault: str
    checked: bool = False  # it was compared with the labels before it
    earlier: int = 0  # of those, how many turned out to share its verdict
    answered: bool = False  # its row has an estimate
    confirms: bool = False  # that the last far label was a real change


class Cursor(NamedTuple):
    """The learner after some number of labels. Only `check` changes in place."""

    place: int
    state: State
    before_repeats: State  # before the newest value first came, in case the analyser proves to be stuck on it
    check: LabelCheck
    time: int = DAWN  # of the last label
    value: float = math.nan  # of the last that was checked
    doubted: tuple[Example | None, ...] = ()  # the faulty labels up to it, which may yet prove to be a step

    def copy(self) -> Cursor:
        return self._replace(check=self.check.copy())


class Account(NamedTuple):
    """What became of some labels."""

    counts: Mapping[str, int]  # by the reason for leaving them out, or USED
    left_out: Sequence[tuple[int, str]]  # the newest, each with its time and reason

    def plus(self, times: Sequence[int], verdicts: Sequence[Verdict], first: int) -> Account:
        """With the next labels, from place `first` on."""
        new = list(zip(times, _reasons(verdicts), strict=False))[first:]
        counts = Counter(self.counts) + Counter(reason for _, reason in new)
        return Account(dict(counts), [*self.left_out, *(pair for pair in new if pair[1])][-MOST_NAMED:])


class Checkpoint(NamedTuple):
    """All that the labels until `time` leave behind."""

    time: int
    next_time: int  # of the label after them. Until then, a new label or reading may belong to the last one's row
    cursor: Cursor
    account: Account

    @classmethod
    def first(cls, learner: Learner) -> Checkpoint:
        return cls(DAWN, DAWN, Cursor(0, learner.start, learner.start, LabelCheck()), Account({}, ()))


class Teacher(NamedTuple):
    learner: Learner
    events: LearningEvents
    trusting: bool  # leaves out the checks for runs of bad labels

    def teach(
        self, cursor: Cursor, row: int, time: int, label: float | str, issued: Issued | None
    ) -> tuple[Cursor, Verdict]:
        """A label's `time` may be later than its `row`'s. Text in its place says why it does not count."""
        place, state, before_repeats, check, last_time, last_value, doubted = cursor
        resets = self.events.reset_labels
        if resets and bisect_left(resets, time) > bisect_left(resets, last_time):
            state, before_repeats, doubted = self.learner.start, self.learner.start, ()
        if isinstance(label, str) or self.events.in_a_pause(time):
            verdict = Verdict(state.known[-1], label if isinstance(label, str) else PAUSED)
            return Cursor(place + 1, state, before_repeats, check, time, last_value, doubted), verdict

        if label != last_value:
            before_repeats = state
        fault, earlier = ("", 0) if self.trusting else check.judge(label)
        example, confirms = issued and Example(row, issued, label), False
        if fault:
            state, doubted = before_repeats if earlier else state, (*doubted, example)[-_MOST_DOUBTED:]
        else:
            for believed in filter(None, (*doubted[max(len(doubted) - earlier, 0) :], example)):
                state = self.learner.learn_one(state, believed)[0]
                confirms = confirms or bool(state.far_side and not state.held_back)
            doubted = ()
            if example and state.held_back is example:
                fault, earlier = FAR, 0
        verdict = Verdict(state.known[-1], fault, True, earlier, bool(example), confirms)
        return Cursor(place + 1, state, before_repeats, check, time, label, doubted), verdict


def thinned[T](checkpoints: Sequence[T], labels: Callable[[T], int]) -> list[T]:
    """One goes when the gap that it leaves is no longer than its age, so going back costs twice the way at most."""
    kept, newest = [*checkpoints[:1]], labels(checkpoints[-1])
    for checkpoint, following in pairwise(checkpoints[1:]):
        if labels(following) - labels(kept[-1]) > newest - labels(following):
            kept.append(checkpoint)
    return [*kept, *checkpoints[1:][-1:]]


def _reasons(verdicts: Sequence[Verdict]) -> list[str]:
    """For each label, why it was left out in the end."""
    faults, checked, last_learnt = list[str](), list[int](), None
    for place, verdict in enumerate(verdicts):
        for sharing in checked[max(len(checked) - verdict.earlier, 0) :]:
            faults[sharing] = verdict.fault
        if verdict.confirms and last_learnt is not None and faults[last_learnt] == FAR:
            faults[last_learnt] = USED
        faults.append(verdict.fault)
        if verdict.checked:
            checked.append(place)
        if verdict.answered and verdict.fault in {USED, FAR}:
            last_learnt = place
    return [fault or (USED if own.answered else NO_ESTIMATE) for fault, own in zip(faults, verdicts, strict=True)]
