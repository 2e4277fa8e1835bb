"""The models, and their faces as scikit-learn estimators."""
