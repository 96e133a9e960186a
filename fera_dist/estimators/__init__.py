"""scikit-learn estimators and functions on arrays."""
