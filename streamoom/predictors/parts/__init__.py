"""The parts of a predictor. Each gives every symbol a probability, and the mixer blends them."""
