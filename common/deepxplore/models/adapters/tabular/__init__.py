"""Models that take the rows of a table: scikit-learn's, XGBoost's and LightGBM's."""
