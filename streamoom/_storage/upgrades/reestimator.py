"""Converts the state of a live predictor's OOMs from format 1."""

from typing import Any

import numpy as np


def _classes(state: dict[str, Any]) -> dict[str, Any]:
    return {"members": state["members"], "values": np.empty(0, np.int32)}


def upgraded_reestimator(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no working part, and called the candidates lines."""
    lasting = {name: state[name] for name in ("weights", "version")}
    lasting["classes"] = _classes(state)
    models = [{**model, "n_inputs": 1} for model in state["models"]]
    candidates = {
        line["name"]: {**line, "estimate": {**line, "n_inputs": 1}} for line in state["lines"]
    }
    if job := state["job"]:
        text = job["text"].astype(np.int32)
        job = {
            **job,
            "classes": _classes(job),
            "text": text,
            "word_tree": job["contexts"],
            "n_unseen": job["unseen"],
        }
    schedule = {**state["schedule"], "next_test": 0}
    working = {"due": state["due"], "schedule": schedule, "drift": state["watch"]}
    return {
        "lasting": {**lasting, "models": models, "n_failed": 0},
        "working": {**working, "candidates": candidates, "job": job},
    }
