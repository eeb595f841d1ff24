"""What users call: the search, replay, coverage, retraining and data sets."""
