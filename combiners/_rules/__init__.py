"""The consensus rules, which work on arrays of base predictions.

A fitted `Combiner` holds four parts, none of which changes after `fit`:

- an `Encoding`, which checks the user's arrays and converts them to floats;
- a `TrainingSet`, with the `Embedding` that gives each row its coordinates;
- a `Predictor`: a `KernelAverage` for the published rules, a `CorrectedStack` for the default;
- for regression, the `Intervals`.

A rule is a subclass of `Combiner` that chooses the embedding and tunes the predictor.
"""
