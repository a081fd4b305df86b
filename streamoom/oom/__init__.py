"""Observable operator models: Jaeger, Zhao and Kolling, "Efficient Estimation of OOMs"."""
