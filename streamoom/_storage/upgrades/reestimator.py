"""Converts the state of a live predictor's OOMs from format 1."""

from typing import Any

import numpy as np


def upgraded_reestimator(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no working part, and called the candidates lines."""
    lasting = {name: state[name] for name in ("members", "weights", "version")}
    models = [{**model, "n_inputs": 1} for model in state["models"]]
    candidates = {
        line["name"]: {**line, "estimate": {**line, "n_inputs": 1}} for line in state["lines"]
    }
    if job := state["job"]:
        text = job["text"].astype(np.int32)
        job = {**job, "text": text, "word_tree": job["contexts"], "n_unseen": job["unseen"]}
    working = {"due": state["due"], "schedule": state["schedule"], "drift": state["watch"]}
    return {
        "lasting": {**lasting, "models": models, "n_failed": 0},
        "working": {**working, "candidates": candidates, "job": job},
    }
