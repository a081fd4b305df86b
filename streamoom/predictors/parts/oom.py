"""The OOM part: hidden state, from observable operator models that are re-estimated as it goes.

The OOMs work on classes of symbols. This turns their probabilities into those of codes.
Where events have features, one with few values is the OOMs' input.
"""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from streamoom._core.symbols import Symbol, brief
from streamoom._native import arrays
from streamoom._native.jit import (
    Flags,
    Floats,
    Floats32,
    Record,
    Records,
    inline,
    record,
    subroutine,
    wide,
)
from streamoom._storage.fields import SIGNED, exported, restored, saved
from streamoom._storage.state import State, require
from streamoom.oom.model import OOM
from streamoom.oom.online import ensemble as ooms
from streamoom.oom.online import inputs
from streamoom.oom.online.classes import MAX_CLASSES, REST
from streamoom.oom.online.ensemble import OOMEnsemble, class_of, input_of
from streamoom.oom.online.inputs import Numbering
from streamoom.oom.online.limits import MIN_BYTES
from streamoom.oom.online.reestimator import Reestimator, Standing
from streamoom.predictors import mixer, offers
from streamoom.predictors.histories import (
    PIECE,
    SKIPPED,
    UNKNOWN,
    Histories,
    back,
    features_back,
    set_features,
)
from streamoom.predictors.mixer import Sleep
from streamoom.predictors.offers import Search
from streamoom.predictors.parts.interface import Part
from streamoom.predictors.records.schema import LABEL_BYTES, Schema
from streamoom.predictors.shared import Shared
from streamoom.predictors.totals import unit_and_novelty

# Its share of the parts' memory: beside the context mixer, and with no rival.
_RIVALLED_SHARE, _SOLE_SHARE = 2 / 17, 2 / 7
_SLEEP = Sleep(behind=0.3, nap=65_536)  # a new estimate ends the nap sooner
_FEWEST_BITS = 0.5  # a symbol; beside fewer, a large share is still little
_LEAST_LEAD = 0.003  # bits a symbol, for a part with a long memory to count as better
_MOST_LABELS = 32  # of each feature, where no other part reads the fields
_ABSENT = ("streamoom", "absent")  # as an input, since None is no symbol

_HEAD = record(
    named_tally=np.int64,  # how often the symbols with a class of their own have come
    # For the history in question:
    novel=np.float64,  # the probability of any new symbol
    named_scale=np.float64,  # from a class's probability to its symbol's
    rest_scale=np.float64,  # from any other symbol's tally to its probability
)


@inline
def _advance(ensemble: OOMEnsemble, state: Floats32, given: int, code: int) -> None:
    if code == SKIPPED:
        ooms.skip(ensemble, state, given)
    else:
        ooms.advance(ensemble, state, given, class_of(ensemble, code))


@subroutine
def _refilter(ensemble: OOMEnsemble, histories: Histories, slot: int, state: Floats32) -> None:
    """Carry a history over to new OOMs."""
    ooms.restart(ensemble, state)
    for lag in range(min(histories.heads[slot].length, PIECE), 0, -1):
        given = input_of(ensemble, features_back(histories, slot, lag))
        _advance(ensemble, state, given, back(histories, slot, lag))


@inline
def _probability(hidden: "HiddenState", symbols: Records, code: int) -> float:
    """Of a known code. Codes that share a class divide its probability by their frequencies."""
    cls, head = class_of(hidden.ensemble, code), hidden.head[0]
    if cls == REST:
        return float((1 - head.novel) * (head.rest_scale * symbols[code].tally))
    return float((1 - head.novel) * (head.named_scale * hidden.classes[cls]))


class HiddenState(NamedTuple):
    head: Records  # (1,)
    ensemble: OOMEnsemble
    classes: Floats  # their probabilities, for the history in question
    numbering: Numbering

    @inline
    def refresh(self, shared: Shared, vote: Record, slot: int) -> None:
        history, version = shared.histories.heads[slot], self.ensemble.head[0].version
        if history.length == 0 or history.version != version:
            _refilter(
                self.ensemble, shared.histories, slot, shared.histories.states[slot, vote.state :]
            )
            history.version = version

    @inline
    def predict(self, shared: Shared, vote: Record, slot: int) -> None:
        head, stream = self.head[0], shared.stream[0]
        given = input_of(self.ensemble, inputs.packed(self.numbering, shared.inputs, False))
        ooms.predict(
            self.ensemble, shared.histories.states[slot, vote.state :], given, self.classes
        )
        rest, rest_tally = self.classes[REST], stream.tally - head.named_tally
        head.rest_scale = rest / max(rest_tally, 1)
        head.named_scale = 1.0 if rest_tally > 0 else 1 / (1 - rest)
        head.novel = unit_and_novelty(stream, stream.gains)[1]

    @inline
    def observe(self, shared: Shared, vote: Record, slot: int, code: int, learning: bool) -> None:
        state = shared.histories.states[slot, vote.state :]
        features = inputs.packed(self.numbering, shared.inputs, learning or code == SKIPPED)
        set_features(shared.histories, slot, features)
        given = input_of(self.ensemble, features)
        if learning:
            ooms.learn(self.ensemble, state, given, class_of(self.ensemble, code))
        else:
            _advance(self.ensemble, state, given, code)

    @inline
    def score(self, shared: Shared, vote: Record, code: int) -> None:
        is_new = code == UNKNOWN
        vote.proba = self.head[0].novel if is_new else _probability(self, shared.symbols, code)

    @inline
    def learn(self, shared: Shared, vote: Record, slot: int, code: int, is_new: bool) -> None:
        self.head[0].named_tally += class_of(self.ensemble, code) != REST

    @inline
    def spread(self, shared: Shared, vote: Record, out: Floats, scratch: Floats) -> None:
        for code in range(len(out) - 1):
            out[code] += vote.weight * _probability(self, shared.symbols, code)
        out[-1] += vote.weight * self.head[0].novel

    @inline
    def offer(self, shared: Shared, vote: Record, search: Search, node: int, mass: float) -> None:
        head = self.head[0]
        if node == offers.TOP:
            for code in self.ensemble.members[1 : self.ensemble.head[0].n_classes]:
                proba = _probability(self, shared.symbols, wide(code))
                offers.offer_code(search, vote, proba, wide(code))
        per_tally = (1 - head.novel) * head.rest_scale
        offers.offer_by_frequency(search, shared, vote, node, per_tally, 0.0)

    @inline
    def draw(self, shared: Shared, vote: Record, search: Search) -> None:
        point = offers.random_point(search)
        for cls in range(1, self.ensemble.head[0].n_classes):
            point -= self.head[0].named_scale * self.classes[cls]
            if point < 0:
                search.head[0].drawn = self.ensemble.members[cls]
                return
        for _ in range(offers.MOST_TRIES):
            code = offers.draw_by_frequency(search, shared)
            if code >= 0 and class_of(self.ensemble, code) == REST:
                search.head[0].drawn = code
                return


def _standing(votes: Records, index: int, clock: int) -> Standing:
    mixer.review(votes, clock)
    bits = np.where(votes["prior"] > 0, votes["recent_bits"], np.inf)
    is_plain = bits[votes["is_plain"]].min(initial=np.inf) < bits.min() + _LEAST_LEAD
    # On trial after a nap, it has no record yet.
    own, bits[index] = bits[index] if votes[index].earning else np.inf, np.inf
    return Standing(float((own - bits.min()) / max(bits.min(), _FEWEST_BITS)), bool(is_plain))


class OOMPart(Part):
    """If `rivalled`, it spends less on re-estimation while other parts predict better.

    If not, it is the only part that reads the `schema`, and so keeps it.
    """

    name = "oom"
    needs_text = needs_ranking = True
    history_fields: ClassVar[dict[str, Any]] = {
        "version": saved(np.int64, *SIGNED)  # of the OOMs that the history's state refers to
    }
    arrays: HiddenState

    def __init__(
        self, method: str, dim: int | None, rivalled: bool, schema: Schema | None = None
    ) -> None:
        self._method, self._dim, self._rivalled = method, dim, rivalled
        self._schema, self._own_schema = schema, None if rivalled else schema
        self._n_features = min(len(schema.features), inputs.MAX_FEATURES) if schema else 0
        self.packs_features = self._n_features > 0
        self.sleep = _SLEEP if rivalled and not self.packs_features else None

    def start(self, max_bytes: int) -> None:
        share = _RIVALLED_SHARE if self._rivalled else _SOLE_SHARE
        self.reserved_bytes = MIN_BYTES + int(share * (max_bytes - MIN_BYTES))
        self.reestimator = Reestimator(self._method, self._dim, self.reserved_bytes)
        self.state_width, self.due = self.reestimator.state_width, self.reestimator.due
        self.arrays = HiddenState(
            np.zeros(1, _HEAD),
            self.reestimator.ensemble,
            np.zeros(MAX_CLASSES),
            inputs.new_numbering(self._n_features),
        )
        self._feature_bytes = arrays.nbytes(self.arrays.numbering)
        if self._own_schema:
            self._own_schema.most_labels = _MOST_LABELS
            self._feature_bytes += LABEL_BYTES * _MOST_LABELS * self._n_features
        self.reserved_bytes += self._feature_bytes

    def work(self, shared: Shared, votes: Records, index: int) -> None:
        clock, written = int(shared.stream[0].clock), int(shared.stream[0].written)
        standing = _standing(votes, index, clock) if self._rivalled else Standing()
        features, before = shared.text_features if self.packs_features else None, self.arrays
        self.reestimator.work(shared.tree, clock, written, standing, features)
        self._follow_reestimator(shared)
        if self.arrays is not before and votes[index].prior == 0:
            mixer.end_nap(votes[index], shared.schedule[0], clock)

    def wake(self, shared: Shared) -> None:
        self.reestimator.invalidate_states()
        self._catch_up(shared)

    def forget(self, shared: Shared, forgotten: Flags, since: int) -> None:
        self.reestimator.forget_codes(forgotten)
        self._follow_reestimator(shared)

    def _follow_reestimator(self, shared: Shared) -> None:
        ensemble = self.reestimator.ensemble
        self.due, self.n_failures = self.reestimator.due, self.reestimator.n_failed
        if ensemble is not self.arrays.ensemble:
            self.arrays = self.arrays._replace(ensemble=ensemble)
            self._catch_up(shared)

    def _catch_up(self, shared: Shared) -> None:
        ensemble = self.arrays.ensemble
        named = ensemble.members[1 : ensemble.head[0].n_classes]
        self.arrays.head["named_tally"] = shared.symbols["tally"][named].sum()
        shared.schedule["epoch"] += 1

    @property
    def nbytes(self) -> int:
        return self.reestimator.nbytes + self._feature_bytes

    def oom(self, symbols: list[Symbol]) -> OOM | None:
        return self.reestimator.oom(symbols, self._label)

    @property
    def input_feature(self) -> Symbol:
        """The name of the feature that is the input, or None."""
        if self._schema and len(values := self.arrays.ensemble.inputs):
            return self._schema.features[inputs.feature_of(int(values[0]))]
        return None

    def _label(self, value: int) -> Symbol:
        """What the user gave for a value of the input."""
        assert self._schema
        feature = inputs.feature_of(value)
        code = self.arrays.numbering.values.view(np.float64).item(feature, inputs.place_of(value))
        known = (label for label, own in self._schema.labels[feature].items() if own == code)
        return next(known, code if code == code else _ABSENT)

    def describe(self, shared: Shared, slot: int, symbols: list[Symbol]) -> list[str]:
        failed = f"; {self.n_failures} re-estimations failed" if self.n_failures else ""
        given = "" if self.input_feature is None else f"; input: {brief(self.input_feature)}"
        return [f"OOM dimension: {self.reestimator.dim or 'not yet estimated'}{given}{failed}"]

    def export(self) -> State:
        state = self.reestimator.export()
        if self.packs_features:
            state["numbering"] = exported(self.arrays.numbering)
        if self._own_schema:
            state["schema"] = self._own_schema.export()
        return state

    def restore(self, state: State, shared: Shared) -> None:
        self.reestimator.restore(state, int(shared.stream[0].n_codes))
        if self.packs_features:
            numbering = restored(Numbering, state["numbering"], n_features=self._n_features)
            self.arrays = self.arrays._replace(numbering=numbering)
        if self._own_schema:
            self._own_schema.restore(state["schema"])
        features = map(inputs.feature_of, self.reestimator.ensemble.inputs.tolist())
        require(all(feature < self._n_features for feature in features), "the OOM's inputs")
        self._follow_reestimator(shared)
