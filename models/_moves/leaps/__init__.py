"""Long moves for tall tables, proposed on a Gaussian surrogate and corrected exactly."""
