"""The priors, and the probabilities that they give to the models of a table."""
