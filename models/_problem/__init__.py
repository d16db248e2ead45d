"""From a user's table and choices to the arrays of one posterior."""
