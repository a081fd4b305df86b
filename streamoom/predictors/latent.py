"""The OOM part: turns the bank's probabilities of classes into probabilities of symbols."""

from typing import NamedTuple

import numpy as np

from streamoom._native.jit import Floats, Floats32, Record, Records, inline, record, subroutine
from streamoom.oom.online.bank import MAX_CLASSES, REST, Bank, advance, class_of, predict, restart
from streamoom.predictors.histories import PIECE, Histories, back

_HEAD = record(
    named_tally=np.int64,  # how often the symbols with a class of their own have come
    named_scale=np.float64,  # these two are for the history in question
    rest_scale=np.float64,
)


class Latent(NamedTuple):
    head: Records  # (1,)
    bank: Bank
    classes: Floats  # their probabilities, for the history in question


def new_latent(bank: Bank, census: Records) -> Latent:
    head = np.zeros(1, _HEAD)
    head["named_tally"] = census["tally"][bank.members[1 : bank.head[0].n_classes]].sum()
    return Latent(head, bank, np.zeros(MAX_CLASSES))


@subroutine
def refilter(bank: Bank, histories: Histories, slot: int) -> None:
    """Carry a history over to new OOMs."""
    restart(bank, histories.states[slot])
    for lag in range(min(histories.heads[slot].length, PIECE), 0, -1):
        advance(bank, histories.states[slot], class_of(bank, back(histories, slot, lag)))


@inline
def foresee(latent: Latent, stream: Record, state: Floats32) -> None:
    """Work out what `given_known` needs for a history."""
    predict(latent.bank, state, latent.classes)
    head = latent.head[0]
    rest, rest_tally = latent.classes[REST], stream.tally - head.named_tally
    head.rest_scale = rest / max(rest_tally, 1)
    head.named_scale = 1.0 if rest_tally > 0 else 1 / (1 - rest)


@inline
def given_known(latent: Latent, census: Records, code: int) -> float:
    """A code's probability, if no new symbol comes. Codes share a class by their frequencies."""
    cls, head = class_of(latent.bank, code), latent.head[0]
    if cls == REST:
        return float(head.rest_scale * census[code].tally)
    return float(head.named_scale * latent.classes[cls])


@inline
def recount(latent: Latent, code: int, change: int) -> None:
    if class_of(latent.bank, code) != REST:
        latent.head[0].named_tally += change
