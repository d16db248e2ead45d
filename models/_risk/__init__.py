"""Which pairs of rows are compared, and how many of them a score puts in the wrong order."""
