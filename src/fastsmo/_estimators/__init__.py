"""The estimators: validation, labels, weights and scikit-learn's conventions, in pure Python."""
