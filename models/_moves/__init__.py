"""The compiled MCMC moves, their adaptation, and the chain that makes them."""
