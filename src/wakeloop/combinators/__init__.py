"""Futures that wait on other futures: `join`, `select` and `Unordered`, and what they share."""
