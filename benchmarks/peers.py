"""What a user would run instead of streamoom."""

import logging
import math
from collections import defaultdict, deque

import numpy as np
import pyppmd
from drain3 import TemplateMiner
from drain3.template_miner_config import TemplateMinerConfig
from hmmlearn.hmm import CategoricalHMM
from river import linear_model, optim, time_series

logging.getLogger("hmmlearn").setLevel(logging.ERROR)


def ppmd_bits(content, order=6):
    return 8 * len(pyppmd.compress(content, max_order=order, mem_size=2**28)) / len(content)


class LaggedSoftmax:
    """river's softmax regression on each key's last three symbols, with a tuned optimiser."""

    def __init__(self):
        self.model = linear_model.SoftmaxRegression(optim.AdaGrad(0.5))
        self.lags = defaultdict(deque)

    def features(self, x):
        return dict.fromkeys(enumerate(self.lags[x.get("case")] or [None]), 1)

    def predict_proba_one(self, x):
        return self.model.predict_proba_one(self.features(x))

    def learn_one(self, x, y):
        self.model.learn_one(self.features(x), y)
        lags = self.lags[x.get("case")]
        lags.appendleft(y)
        if len(lags) > 3:
            lags.pop()


def softmax_bits(symbols, keys):
    """It gives an unseen symbol nothing, so a shrinking share of the uniform is mixed in."""
    model, size, bits = LaggedSoftmax(), len(set(symbols)), 0.0
    for n, (key, symbol) in enumerate(zip(keys, symbols, strict=True), 1):
        proba = model.predict_proba_one({"case": key}).get(symbol, 0.0)
        bits -= math.log2((n * proba + 1 / size) / (n + 1))
        model.learn_one({"case": key}, symbol)
    return bits / len(symbols)


def fit_hmm(symbols, dim, iterations=100):
    model = CategoricalHMM(dim, n_iter=iterations, implementation="scaling", random_state=0)
    return model.fit(np.reshape(symbols, (-1, 1)))


def hmm_bits(model, symbols):
    """With a little smoothing, or one unseen pair could cost infinitely much."""
    model.startprob_ = np.full(model.n_components, 1 / model.n_components)
    model.emissionprob_ += 1e-3 * (1 / model.n_features - model.emissionprob_)
    return -model.score(np.reshape(symbols, (-1, 1))) / (len(symbols) * math.log(2))


def drain_kinds(lines):
    miner = TemplateMiner(config=TemplateMinerConfig())
    return [miner.add_log_message(line)["cluster_id"] for line in lines]


class SNARIMAX(time_series.SNARIMAX):
    """river's, with a regressor that needs no scaling, and a constant for it."""

    def __init__(self):
        super().__init__(12, 1, 0, regressor=linear_model.BayesianLinearRegression())

    def learn_one(self, y):
        super().learn_one(y, {"constant": 1.0})

    def forecast(self, horizon):
        return super().forecast(horizon, [{"constant": 1.0}] * horizon)
