"""Questions that take many fits: priors, temperatures and bounds."""
