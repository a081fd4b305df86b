"""Pictures of what the models do. They need matplotlib, which the extra `plot` installs.

Each function draws on `ax`, or on a new figure, and returns the axes.

>>> import streamoom as so
>>> axes = so.plot.surprise(so.Predictor().learn_sequence("abc" * 50 + "x" + "abc" * 50))
>>> axes.get_ylabel()
'bits'
"""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamoom._core.parameters import number
from streamoom._core.symbols import Symbol
from streamoom._core.text import escaped
from streamoom._native.jit import Floats
from streamoom.oom.letters import UNSET, Inputs
from streamoom.oom.model import OOM

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, MaxNLocator
except ImportError as error:
    raise ImportError("streamoom.plot needs matplotlib: pip install matplotlib") from error

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
_BLUE, _LIGHT_BLUE, _RED, _GREY = _COLOURS[0], "#A9D3EC", _COLOURS[-1], "#555555"
_SIZE, _DOTS_PER_INCH = (9.0, 3.6), 130
_MOST_BINS = 2_000  # more than a picture has pixels across
_MEANS = 100
_MOST_LABELS, _LONGEST_LABEL = 8, 40
_MOST_STATES, _MOST_ARROWS, _SAME_STATE_DIGITS = 5_000, 40, 6
_INNER_LEVEL = 0.5


def surprise(
    bits: ArrayLike,
    alarms: ArrayLike | None = None,
    threshold: ArrayLike | None = None,
    labels: Mapping[int, str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each event's bits and their running mean.

    `alarms` has a truth value for each event, and `threshold` is one number or one for each.
    `labels` names some of the events, by their index. In a long stream each spike is the highest of
    its stretch. An event whose bits are NaN, as those of a row that Spark could not score, shows 0.
    """
    values = _series("bits", bits)
    if np.isinf(values).any():
        raise ValueError(f"bits must be finite, and bits[{np.isinf(values).argmax()}] is not")
    values = np.nan_to_num(values)
    starts = np.arange(0, len(values), -(-len(values) // _MOST_BINS))
    edges = np.append(starts, len(values)).astype(float)
    means = np.add.reduceat(values, starts) / np.diff(edges)
    ax = surprise_in_bins(edges, means, np.maximum.reduceat(values, starts), ax)
    if threshold is not None:
        threshold = threshold if np.ndim(threshold) else np.full(len(values), threshold)
        limits = _series("threshold", threshold, len(values))[starts]
        ax.plot(starts + 1, limits, "--", color=_GREY, linewidth=1, label="threshold")
    if alarms is not None:
        flagged = np.flatnonzero(_series("alarms", alarms, len(values)))
        mark(ax, zip(flagged + 1, values[flagged], strict=True), "alarm")
    for index, label in (labels or {}).items():
        _annotate(ax, (index + 1, values[index]), label)
    return _with_legend(ax)


def surprise_in_bins(edges: Floats, means: Floats, peaks: Floats, ax: Axes | None = None) -> Axes:
    """`surprise` for a stream of which only each bin's mean and peak were kept."""
    ax = _axes(ax, "event", "bits")
    name = "each event" if edges[1] - edges[0] == 1 else f"highest of {edges[1] - edges[0]:,.0f}"
    spikes = ax.stairs(peaks, edges + 0.5, fill=True, color=_LIGHT_BLUE, label=name)
    spikes.set(edgecolor=_LIGHT_BLUE, linewidth=0.8)  # so that one narrower than a pixel shows
    groups = np.arange(0, len(means), -(-len(means) // _MEANS))
    sizes = np.add.reduceat(np.diff(edges), groups)
    smooth = np.add.reduceat(means * np.diff(edges), groups) / sizes
    label = f"mean of {sizes[0]:,.0f}" if sizes[0] > 1 else None
    ax.plot(edges[groups] + (sizes + 1) / 2, smooth, color=_BLUE, label=label)
    ax.set_xlim(0.5, edges[-1] + 0.5)
    ax.set_ylim(min(means.min(), 0), max(1.18 * peaks.max(), 1))
    return _with_legend(_counting(ax))


def mark(
    ax: Axes, points: Iterable[tuple[float, float]], name: str, labels: Sequence[str] = ()
) -> Axes:
    """Mark events, given as positions and bits. The first few that lie apart get their labels."""
    places = np.array(list(points), float).reshape(-1, 2)
    ax.scatter(places[:, 0], places[:, 1], s=24, color=_RED, label=name, zorder=3)
    labelled: list[Floats] = []
    room = np.array([0.08 * np.ptp(ax.get_xlim()), 0.07 * np.ptp(ax.get_ylim())])
    for place, label in zip(places, labels[:_MOST_LABELS], strict=False):
        if not any((np.abs(place - other) < room).all() for other in labelled):
            labelled.append(place)
            _annotate(ax, (place[0], place[1]), label)
    return _with_legend(ax)


def weights(history: Mapping[int, Mapping[str, float]], ax: Axes | None = None) -> Axes:
    """The share of each part in a predictor, from `{model.n_learnt: model.weights}` over time."""
    if not history:
        raise ValueError("history is empty: note model.weights as the model learns")
    ax, times = _axes(ax, "symbols learnt", "weight"), sorted(history)
    parts = list(history[times[0]])
    shares = [[history[time][part] for time in times] for part in parts]
    ax.stackplot(times, shares, labels=map(_label, parts), colors=_COLOURS, alpha=0.85)
    ax.margins(0)
    return _with_legend(_counting(ax))


def states(
    oom: OOM,
    symbols: Iterable[Symbol],
    ax: Axes | None = None,
    *,
    inputs: Inputs = None,
    missing: Any = UNSET,
) -> Axes:
    """The path of an OOM's state through the first 5,000 symbols, coloured by the last symbol.

    States are projected on the plane in which they vary most. Arrows show the first moves.
    `inputs` and `missing` are as in the model's own methods.
    """
    first = islice(symbols, _MOST_STATES)
    word = [symbol.item() if isinstance(symbol, np.generic) else symbol for symbol in first]
    if not word:
        raise ValueError("symbols is empty")
    path = oom._states(word, None if inputs is None else islice(inputs, _MOST_STATES), missing)
    centred = path - path.mean(0)
    directions = np.linalg.svd(centred, full_matrices=False).Vh[:2]
    points = np.pad(centred @ directions.T, ((0, 0), (0, 2 - len(directions))))
    ax = _axes(ax, "first principal component", "second principal component")
    ax.plot(points[:, 0], points[:, 1], linestyle="none")  # sets the limits
    moves = dict.fromkeys(pairwise(map(tuple, points.round(_SAME_STATE_DIGITS).tolist())))
    arrow = {"arrowstyle": "->", "color": "#B0B0B0", "linewidth": 0.7, "shrinkA": 4, "shrinkB": 4}
    for before, then in islice(moves, _MOST_ARROWS):
        ax.annotate("", then, before, arrowprops=arrow, zorder=1)
    commonest = [symbol for symbol, _ in Counter(word).most_common(len(_COLOURS))]
    for symbol, colour in zip(commonest, _COLOURS, strict=False):
        after = points[[each in {symbol} for each in word]]
        label = f"after {_label(repr(symbol))}"
        ax.scatter(after[:, 0], after[:, 1], s=22, color=colour, label=label, zorder=3)
    if len(rare := points[[each not in commonest for each in word]]):
        ax.scatter(rare[:, 0], rare[:, 1], s=8, color=_GREY, label="after others", zorder=2)
    return _with_legend(ax)


def forecast(
    past: Iterable[float],
    distributions: Sequence[Any],
    level: float = 0.95,
    actual: ArrayLike | None = None,
    start: int = 1,
    ax: Axes | None = None,
) -> Axes:
    """A series, and the forecasts and intervals of `forecast_dist` after it.

    `actual` is what then happened. `start` is the number of the first value of `past`.
    """
    values, level = np.array(list(past), float), number("level", level, 0, 1)
    if not distributions:
        raise ValueError("distributions is empty: pass what forecast_dist gives")
    steps = start + len(values) + np.arange(len(distributions))
    ax = _axes(ax, "step", "value")
    ax.plot(start + np.arange(len(values)), values, color=_GREY, linewidth=1.1, label="past")
    ax.plot(steps, [each.mu for each in distributions], ".-", color=_BLUE, label="forecast")
    # A single step has no width of its own.
    across, repeats = (steps, 1) if len(steps) > 1 else (steps[0] + np.array([-0.4, 0.4]), 2)
    for share, alpha in {_INNER_LEVEL: 0.35, level: 0.15}.items():
        low, high = np.repeat([each.interval(share) for each in distributions], repeats, 0).T
        label = f"{100 * share:g}% interval"
        ax.fill_between(across, low, high, color=_BLUE, alpha=alpha, linewidth=0, label=label)
    if actual is not None:
        ax.plot(steps, _series("actual", actual, len(steps)), ".", color=_RED, label="actual")
    return _with_legend(_counting(ax))


def save(
    ax: Axes,
    path: str | os.PathLike[str],
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
) -> None:
    """Write the figure to a file. The title and the labels are plain text, even with `$`."""
    if title is not None:
        ax.set_title(_label(title, longest=2 * _LONGEST_LABEL), loc="left", fontweight="bold")
    for setter, text in (ax.set_xlabel, xlabel), (ax.set_ylabel, ylabel):
        if text is not None:
            setter(_label(text))
    figure = ax.get_figure(root=True)
    assert figure is not None
    figure.savefig(path, dpi=_DOTS_PER_INCH)


def _axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    # Not through pyplot, which would keep every figure alive and may want a screen.
    ax = ax or Figure(figsize=_SIZE, layout="constrained").add_subplot()
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _counting(ax: Axes) -> Axes:
    ax.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=True))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    return ax


def _with_legend(ax: Axes) -> Axes:
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return ax


def _annotate(ax: Axes, place: tuple[float, float], text: str) -> None:
    low, high = ax.get_xlim()
    side = ("left", "center", "right")[np.digitize((place[0] - low) / (high - low), (0.1, 0.9))]
    ax.annotate(_label(text), place, (0, 6), textcoords="offset points", ha=side, size="small")


def _label(text: str, longest: int = _LONGEST_LABEL) -> str:
    """The text made short and printable, and kept from being read as mathematics."""
    text = text if len(text) <= longest else text[: longest - 3] + "..."
    return escaped(text).replace("$", r"\$")


def _series(name: str, values: ArrayLike, length: int | None = None) -> Floats:
    array = np.asarray(values, float)
    if array.ndim != 1 or len(array) == 0 or length not in (None, len(array)):
        wanted = "at least one value" if length is None else f"{length:,} values"
        raise ValueError(f"{name} must be a sequence of {wanted}, not of shape {array.shape}")
    return array
