"""Looking into a running executor: its metrics, its stalls, and what its tasks wait for."""
