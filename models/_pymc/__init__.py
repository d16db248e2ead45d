"""The ranker as a PyMC model, and its step methods. Nothing else imports PyMC."""
