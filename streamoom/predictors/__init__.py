"""The symbol predictors: their parts, the mixer and the classes that users call."""
