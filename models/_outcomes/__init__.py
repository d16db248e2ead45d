"""The kinds of outcome. Each says how y is read, and turns scores into predictions of it."""
