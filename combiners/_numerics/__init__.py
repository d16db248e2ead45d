"""Array arithmetic that knows of no rule: input checks, scales, kernels and bandwidth searches."""
