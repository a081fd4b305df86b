"""The part for fields and times. It corrects the context mixer, and answers when and whether."""

from typing import Any, ClassVar

import numpy as np

from streamoom._core.symbols import Symbol
from streamoom._native import arrays
from streamoom._native.jit import Flags, Floats32
from streamoom._native.simd import WIDTH
from streamoom._storage.fields import UNLIMITED, exported, fill
from streamoom._storage.state import State, checked_array, checked_int, require
from streamoom.context import table
from streamoom.predictors.histories import FRESH
from streamoom.predictors.parts.context_mixing.network import MAX_DIGITS
from streamoom.predictors.parts.context_mixing.part import ContextPart
from streamoom.predictors.parts.interface import Part
from streamoom.predictors.records import durations, explain, journal, questions, situations, step
from streamoom.predictors.records.correction import new_correction
from streamoom.predictors.records.distribution import Duration
from streamoom.predictors.records.effects import ROW, Effects, new_effects
from streamoom.predictors.records.questions import Question
from streamoom.predictors.records.reach import N_TRACKED, new_reach
from streamoom.predictors.records.schema import LABEL_BYTES, Schema
from streamoom.predictors.records.situations import SET, VALUE_BITS
from streamoom.predictors.records.step import RecordModel
from streamoom.predictors.shared import Shared

# Shares of the memory that parts usually have.
_FOR_SETS, _FOR_JOURNAL, _FOR_LABELS = 0.1, 0.2, 0.02
_MOST_SETS, _MOST_LABELS = 64, 2_048


class RecordPart(Part):
    """Learns fields and times. It must be the last part. `ends` says whether sequences can end."""

    name = "fields"
    memory_share = 18
    is_needed = True
    history_fields: ClassVar[dict[str, Any]] = step.HISTORY_FIELDS
    arrays: RecordModel

    def __init__(self, schema: Schema, contexts: ContextPart, ends: bool) -> None:
        self.schema, self._contexts, self._ends = schema, contexts, ends
        contexts.serve_fields()
        self.state_width = situations.width(len(schema.names))

    def start(self, max_bytes: int) -> None:
        self._journal_bytes = int(_FOR_JOURNAL * max_bytes) * self._ends
        label_bytes = LABEL_BYTES * max(len(self.schema.names), 1)
        self.schema.most_labels = min(int(_FOR_LABELS * max_bytes) // label_bytes, _MOST_LABELS)
        n_sets = _MOST_SETS
        while self._allocate(n_sets) > _FOR_SETS * max_bytes and n_sets > 1:
            n_sets //= 2

    def _allocate(self, n_sets: int) -> int:
        """Make the arrays anew. Returns the size of those that never grow."""
        schema, timed, width = self.schema, self.schema.time is not None, self.state_width
        n_features, n_fields = len(schema.features), len(schema.names)

        def effects(question: Question, asked: bool, groups: int = 1) -> Effects:
            chosen = question if asked else None
            return new_effects(chosen, n_features, n_fields, timed, n_sets, groups)

        correction = new_correction(effects(questions.NEXT, True, MAX_DIGITS))
        self.arrays = model = RecordModel(
            np.zeros(1, step.HEAD),
            self._contexts.arrays,
            situations.new_fields(n_features, n_fields, n_sets),
            table.new_table(ROW, max(self._journal_bytes, 2**20)),
            correction,
            durations.new_durations(effects(questions.WAIT, timed)),
            durations.new_durations(effects(questions.REMAINING, timed and self._ends)),
            new_reach(effects(questions.REACH, self._ends, N_TRACKED // WIDTH)),
            journal.new_journal(width, self._journal_bytes),
            np.zeros(width, np.float32),
            np.zeros(width, np.float32),
            np.zeros(durations.N_BINS + 1),
        )
        model.head["timed"], model.head["ends"] = timed, self._ends
        model.head["rows_per_step"] = correction.effects.rows.size + model.waits.effects.rows.size
        model.head["rows_per_entry"] = (
            model.remaining.effects.rows.size + model.reach.effects.rows.size
        )
        self._fixed_bytes = arrays.nbytes(model[2:])
        labels = LABEL_BYTES * n_fields * schema.most_labels
        self.reserved_bytes = self._fixed_bytes + self._journal_bytes + labels
        return self._fixed_bytes

    def _replace(self, **members: Any) -> None:
        self.arrays = self.arrays._replace(**members)

    def limit(self, max_bytes: int) -> None:
        self._replace(rows=table.limited(self.arrays.rows, max_bytes))

    def grow(self, shared: Shared) -> None:
        model = self.arrays
        self._replace(
            contexts=self._contexts.arrays,
            rows=table.with_room(
                model.rows, step.rows_needed(model.head[0], model.journal.head[0])
            ),
            journal=journal.with_room(model.journal, step.ENTRIES_PER_STEP),
        )

    def forget(self, shared: Shared, forgotten: Flags, since: int) -> None:
        model, codes = self.arrays, np.flatnonzero(forgotten[:N_TRACKED])
        table.expire(model.rows, since, int(shared.stream[0].clock))
        model.reach.tallies["reached"][:, codes] = 0
        kept = ~np.bitwise_or.reduce(1 << codes)
        model.journal.entries["symbols"][: model.journal.head[0].n_entries] &= kept
        heads = shared.histories.heads
        heads["symbols_since"][heads["symbols_since"] != 0] &= kept

    @property
    def nbytes(self) -> int:
        model, labels = self.arrays, LABEL_BYTES * sum(map(len, self.schema.labels))
        kept = model.journal.entries.nbytes + model.journal.situations.nbytes
        return self._fixed_bytes + labels + kept + table.nbytes(model.rows)

    @property
    def used_bytes(self) -> int:
        return table.used_bytes(self.arrays.rows)

    def count_forgotten(self) -> int:
        return int(self.arrays.rows.head[0].n_forgotten + self.arrays.journal.head[0].n_forgotten)

    @property
    def worth(self) -> dict[Symbol, float]:
        """The bits that each field has saved on the symbols, the greatest first."""
        names = [*self.schema.names, self.schema.time]
        listed = zip(names, self.arrays.correction.worth.tolist(), strict=True)
        ranked = sorted(listed, key=lambda field: -field[1])
        return {name: bits for name, bits in ranked if name is not None}

    def _situation(self, shared: Shared, slot: int) -> Floats32:
        is_open = shared.histories.heads["length"][slot] > 0
        return shared.histories.states[slot if is_open else FRESH, -self.state_width :]

    def span(self, shared: Shared, slot: int, to_end: bool, now: Any) -> Duration:
        """The distribution of a history's wait, or of its time to the end."""
        history = shared.histories.heads[slot]
        if not (history["length"] and history["has_time"]):
            raise ValueError(
                f"there is no {self.schema.time!r} to count from: this sequence has had no event, "
                "has ended, or has had one without a time"
            )
        start = float(history["time"])
        elapsed = 0.0 if now is None else max(self.schema.seconds(now, "now")[0] - start, 0.0)
        model = self.arrays.remaining if to_end else self.arrays.waits
        cdf = np.empty(durations.N_BINS + 1)
        step.PREDICT_SPAN.call(model, self.arrays.rows, self._situation(shared, slot), cdf)
        return Duration(cdf, model.week.copy(), start, elapsed)

    def reach_proba(self, shared: Shared, slot: int, code: int) -> float:
        """The probability that a code below `N_TRACKED` comes before a history ends."""
        model, situation = self.arrays, self._situation(shared, slot)
        return float(step.PREDICT_REACH.call(model.reach, model.rows, situation, code))

    def describe(self, shared: Shared, slot: int, symbols: list[Symbol]) -> list[str]:
        network = self.arrays.contexts.network
        lines = explain.describe(
            self.arrays, self.schema, network.digits[: network.query[0].n_digits]
        )
        return ["fields that moved the best guess most:", *lines] if lines else []

    def _records(self) -> dict[str, Any]:
        """The arrays of records that never grow, by their names in a saved state."""
        model = self.arrays
        found = {
            "head": model.head,
            "samples": model.fields.samples,
            "reached": model.reach.tallies,
        }
        found |= {"waits": model.waits.histograms, "remaining": model.remaining.histograms}
        found["trusts"] = model.correction.trusts
        for name, each in (
            ("next", model.correction.effects),
            ("wait", model.waits.effects),
            ("remaining", model.remaining.effects),
            ("reach", model.reach.effects),
        ):
            head, contexts, weights = each[:3]
            found |= {
                f"{name} head": head,
                f"{name} contexts": contexts,
                f"{name} weights": weights,
            }
        return found

    def export(self) -> State:
        model = self.arrays
        return {
            "schema": self.schema.export(),
            "n_sets": int(model.fields.layout[0].n_sets),
            "records": {name: exported(array) for name, array in self._records().items()},
            "worth": model.correction.worth.copy(),
            "arrivals": np.stack([model.waits.arrivals, model.remaining.arrivals]),
            "table": table.exported(model.rows),
            "journal": journal.exported(model.journal),
        }

    def restore(self, state: State, shared: Shared) -> None:
        n_sets = checked_int(state["n_sets"], "the number of sets", 1, _MOST_SETS)
        self._allocate(n_sets)
        self.schema.restore(state["schema"])
        model = self.arrays
        for name, array in self._records().items():
            fill(array, state["records"][name], last_place=self.state_width - 1)
        worth = model.correction.worth
        worth[:] = checked_array(state["worth"], "a field's worth", float, worth.shape, *UNLIMITED)
        shape = 2, len(model.waits.arrivals)
        arrivals = checked_array(state["arrivals"], "the week", float, shape, 0, 2**20)
        for spans, counts in zip((model.waits, model.remaining), arrivals, strict=True):
            spans.arrivals[:] = counts
            durations.measure_week(spans.arrivals, spans.week)
        kept = journal.restored(model.journal, state["journal"])
        links = shared.histories.heads["entry"]
        links[links > kept.head[0].n_entries] = 0  # the journal no longer fitted
        self._replace(rows=table.restored(model.rows, state["table"]), journal=kept)
        for held in (
            kept.situations[: kept.head[0].n_entries],
            shared.histories.states[:, -self.state_width :],
        ):
            require(((held >= 0) & (held < 2**VALUE_BITS)).all(), "a situation")
            require((held[:, SET] < n_sets).all(), "a situation")
