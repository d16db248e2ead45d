"""What a fit leaves behind, and all that is computed from it. It needs no sampler."""
