"""From a sample and settings to a posterior, and cross-validation. None of it needs PyMC."""
