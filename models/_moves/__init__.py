"""The sampler's moves, as compiled code on plain arrays, and what its warm-up learns."""
