"""Sequentially normalized least squares: regression, forecasting and order selection."""
