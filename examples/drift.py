"""Notice a change in the order of symbols, by running river's ADWIN on codelengths.

Each symbol is as frequent after the change as before, so ADWIN on the symbols sees nothing.

    python examples/drift.py
"""

import random

from river import drift

import streamoom as so

CHANGE, LENGTH = 3000, 5000


def main() -> dict[str, list[int]]:
    rng, model, symbol = random.Random(0), so.Predictor(alphabet=range(4)), 0
    detectors = {"symbols": drift.ADWIN(), "codelengths": drift.ADWIN()}
    found: dict[str, list[int]] = {name: [] for name in detectors}
    for t in range(LENGTH):
        # Mostly 0 1 2 3 0 1 ... at first, and later as often backwards as forwards.
        backwards = rng.random() < (0.05 if t < CHANGE else 0.5)
        symbol = (symbol + (-1 if backwards else 1)) % 4
        values = {"symbols": symbol, "codelengths": model.codelength_one({}, symbol)}
        model.learn_one({}, symbol)
        for name, detector in detectors.items():
            # At first codelengths fall because the model learns, which is no drift of the stream.
            if t >= 500:
                detector.update(values[name])
                found[name] += [t] * detector.drift_detected
    print(f"The stream changes at {CHANGE}.")
    for name, times in found.items():
        print(f"ADWIN on {name}: {f'drift at {times[0]}' if times else 'no drift'}")
    return found


if __name__ == "__main__":
    main()
