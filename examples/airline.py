"""Forecast the last year of river's airline passengers series, with intervals and no tuning.

python examples/airline.py [forecast.png]
"""

import sys

from river import datasets

import streamoom as so


def main(picture: str | None = None) -> tuple[float, float, int]:
    passengers = [float(y) for _, y in datasets.AirlinePassengers()]
    past, actual = passengers[:-12], passengers[-12:]
    model = so.SNLSForecaster()
    model.learn_sequence(past)
    forecasts = model.forecast_dist(12)

    error = sum(abs(each.mu - y) for each, y in zip(forecasts, actual, strict=True)) / 12
    naive = sum(abs(before - y) for before, y in zip(past[-12:], actual, strict=True)) / 12
    intervals = [each.interval(0.95) for each in forecasts]
    inside = sum(low <= y <= high for (low, high), y in zip(intervals, actual, strict=True))
    print(f"Seasons found: {model.seasons}")
    print(f"Mean error: {error:.1f} thousand passengers; repeating last year gives {naive:.1f}.")
    print(f"{inside} of 12 months fall inside their 95% intervals.")
    if picture:
        axes = so.plot.forecast(past[-48:], forecasts, actual=actual, start=len(past) - 47)
        so.plot.save(axes, picture, "Airline passengers", xlabel="month", ylabel="thousands")
    return error, naive, inside


if __name__ == "__main__":
    main(*sys.argv[1:2])
