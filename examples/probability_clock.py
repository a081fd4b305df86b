"""Learn the probability clock, a process with three dimensions that no HMM can match exactly.

It needs hmmlearn, which fits the HMMs.

    python examples/probability_clock.py [states.png [weights.png]]
"""

import math
import sys

import numpy as np
from hmmlearn.hmm import CategoricalHMM

import streamoom as so


def main(states_picture: str | None = None, weights_picture: str | None = None) -> dict[str, float]:
    clock = so.OOM.probability_clock()
    train, test = np.array(clock.sample(20_000, seed=0)), np.array(clock.sample(20_000, seed=1))
    bits = {
        "the clock itself": clock.score_sequence(test).mean(),
        "OOM of 3 dimensions": so.fit_oom(train, dim=3).score_sequence(test).mean(),
    }
    for n in 3, 6:
        fits = [
            CategoricalHMM(n, n_iter=60, implementation="scaling", random_state=seed)
            for seed in range(3)
        ]
        hmm = max((fit.fit(train[:, None]) for fit in fits), key=lambda f: f.score(train[:, None]))
        bits[f"HMM of {n} states"] = -hmm.score(test[:, None]) / len(test) / math.log(2)
    for name, value in bits.items():
        print(f"{name:<22}{value:.4f} bits a symbol on new data")

    if states_picture:
        axes = so.plot.states(clock, train)
        so.plot.save(axes, states_picture, title="Each 0 turns the clock's state; a 1 resets it")
    if weights_picture:
        model, history = so.Predictor(), {}
        for piece in np.split(train, 200):
            model.learn_sequence(piece)
            history[model.n_learnt] = model.weights
        axes = so.plot.weights(history)
        so.plot.save(axes, weights_picture, title="Predictor's parts on the probability clock")
    return bits


if __name__ == "__main__":
    main(*sys.argv[1:3])
