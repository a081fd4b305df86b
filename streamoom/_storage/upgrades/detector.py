"""Older states of `SurpriseDetector`."""

from typing import Any

import numpy as np

_BLOCKS, _KEPT, _EXCEEDING_PER_BLOCK = 5, 21, 4  # the window of scores, in both formats


def upgraded_detector(state: dict[str, Any]) -> dict[str, Any]:
    """Convert format 1, which had a rate, no key, and a window that was a list of rising blocks."""
    threshold, blocks = state["threshold"], state["threshold"]["blocks"]
    highest = np.full((1, _BLOCKS, _KEPT), -1.0)
    for age, block in enumerate(reversed(blocks)):
        highest[0, age, : len(block)] = block[::-1]
    block_size = int(np.ceil(_EXCEEDING_PER_BLOCK / state["parameters"]["false_alarm_rate"]))
    count = np.array([(len(blocks) - 1) * block_size + threshold["n_latest"]], np.int64)
    rule = {
        "debt": threshold["debt"],
        "windows": {"highest": highest, "count": count, "n_outliers": np.zeros(1)},
        "echo_keys": state["echo_keys"],
        "echoes": state["echoes"],
    }
    series = {"keys": [], "series": [], "n_readings": 0, "n_dropped_keys": 0}
    return {"parameters": state["parameters"], "rule": rule, "is_warm": state["warm"], **series}
