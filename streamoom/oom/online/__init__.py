"""Re-estimation of OOMs on a live stream."""
