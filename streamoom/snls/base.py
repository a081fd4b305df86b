"""What the regressor and the forecaster share: their features, and the limit on them."""

from typing import Any, NoReturn

from streamoom._core.estimator import Estimator
from streamoom._core.parameters import whole_number
from streamoom._native.jit import Records
from streamoom._storage.state import State, require
from streamoom.snls.columns import MOST_FEATURES, FeatureColumns
from streamoom.snls.inputs import NumericFeatures, checked_features, checked_value


class LeastSquaresModel(Estimator):
    """A model on compiled least-squares factors."""

    _status: Records  # one record, with the field `n_learnt`

    def _set_up(self, max_features: int, **others: Any) -> None:
        self._max_features = whole_number("max_features", max_features, 1, MOST_FEATURES)
        self._keep(**others, max_features=self._max_features)

    def _use(self, columns: FeatureColumns) -> None:
        """Swap in other columns, in one step that cannot be interrupted."""
        self._columns = columns

    @property
    def n_learnt(self) -> int:
        """How many values the model has learnt."""
        return int(self._status["n_learnt"][0])

    def _admit(self, x: NumericFeatures, y: float) -> None:
        """Give each new name in `x` a column. `_trim` must follow once the row is learnt."""
        checked_value(y)
        self._require_room(x)
        self._trim()  # an interruption may have kept the last one from running
        self._use(self._columns.widened(x))

    def _require_room(self, x: NumericFeatures) -> None:
        if len(x) > self._max_features:
            raise ValueError(
                f"x has {len(x):,} features and max_features is {self._max_features:,}: "
                "make the model with a larger max_features"
            )

    def _trim(self) -> None:
        while len(self._columns.names) > self._max_features:
            self._drop_feature()

    def _drop_feature(self) -> None:
        self._use(self._columns.narrowed())

    def _refuse(self, x: NumericFeatures | None, y: float = 0.0) -> NoReturn:
        """Say which value made a kernel decline the row."""
        checked_features({} if x is None else x)
        checked_value(y)
        raise ValueError("x changed while the model was reading it")

    def _restore_columns(self, state: State) -> None:
        # An interruption can leave one row's new features beyond the limit.
        require(len(state["features"]) <= 2 * self._max_features, "the number of features")
        self._use(self._columns.restored(state))
