"""The outcome families. Each reads y, and turns scores into predictions of it."""
