"""From covariates to terms: dictionaries, their values on the training rows and elsewhere."""
