"""The four questions that fields inform, and the contexts that each one looks at.

A context is a list of places in a situation. Those of a field are relative to its first place,
and are marked with `own`.
"""

from typing import NamedTuple

from streamoom.predictors.records.situations import (
    AGE,
    BAND,
    BURST,
    CHANGE,
    COARSE_GAP,
    EARLIER_BURST,
    EARLIER_GAP,
    FINE_AGE,
    FINE_BAND,
    FINE_GAP,
    FIRST_FIELD,
    GAP,
    HOUR,
    LAST,
    PREVIOUS,
    SECOND_LAST,
    SEEN,
    VALUE,
    WEEKDAY,
)

Contexts = tuple[tuple[int, ...], ...]


class Question(NamedTuple):
    seed: int  # saved rows are found by it, so it never changes
    first_strength: float  # the logarithm of the prior's strength in each context, in nats
    step: float  # by which that adapts
    least_squares: float  # slopes whose squares sum to less than this move it little
    of_history: Contexts
    of_time: Contexts
    of_each_field: Contexts
    of_each_feature: Contexts = ()  # beside those


def own(place: int) -> int:
    return FIRST_FIELD + place


NEXT = Question(
    seed=1,
    first_strength=3.0,
    step=0.3,
    least_squares=0.02,
    of_history=((SEEN,),),
    of_time=(
        (BURST, LAST),
        (BURST, EARLIER_BURST, LAST),
        (COARSE_GAP, EARLIER_GAP, LAST, SECOND_LAST),
        (AGE,),
        (AGE, LAST),
        (HOUR, LAST),
    ),
    of_each_field=(
        (own(VALUE), LAST),
        (own(VALUE), SEEN),
        (own(CHANGE), LAST),
        (own(BAND),),
        (own(FINE_BAND), LAST),
    ),
    of_each_feature=(
        (own(VALUE),),
        (own(VALUE), LAST, SECOND_LAST),
        (own(VALUE), own(PREVIOUS), LAST),
        (own(BAND), LAST),
        (own(FINE_BAND),),
    ),
)
WAIT = Question(
    seed=2,
    first_strength=3.0,
    step=0.3,
    least_squares=0.02,
    of_history=((SEEN,), (LAST, SECOND_LAST)),
    of_time=(
        (BURST, EARLIER_BURST, LAST),
        (COARSE_GAP, EARLIER_GAP, LAST, SECOND_LAST),
        (GAP, LAST),
        (FINE_GAP,),
        (AGE, LAST),
        (HOUR,),
        (HOUR, LAST),
        (WEEKDAY,),
    ),
    of_each_field=((own(VALUE),), (own(VALUE), LAST), (own(CHANGE), LAST), (own(BAND), LAST)),
)
# These two learn only from sequences that have ended. The recent ones among them are the short
# ones, so a context that tells the date would mislead.
REMAINING = Question(
    seed=3,
    first_strength=5.0,
    step=0.3,
    least_squares=0.05,
    of_history=((LAST, SECOND_LAST),),
    of_time=((AGE,), (FINE_AGE,), (FINE_AGE, LAST)),
    of_each_field=((own(VALUE), LAST), (own(BAND),)),
)
REACH = Question(
    seed=4,
    first_strength=4.0,
    step=0.07,
    least_squares=1.0,
    of_history=((SEEN,), (SEEN, LAST), (LAST, SECOND_LAST)),
    of_time=((AGE, LAST), (FINE_AGE, LAST), (BURST, LAST)),
    of_each_field=((own(VALUE),), (own(VALUE), LAST), (own(BAND),)),
)
