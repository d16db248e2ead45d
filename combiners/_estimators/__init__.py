"""The scikit-learn estimators, which fit base estimators on a table and hand them to a rule."""
