"""The consensus rules, which work on arrays of predictions with NumPy and SciPy alone."""
