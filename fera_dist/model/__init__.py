"""The fitted model: scoring, post-processing, baselines, attribution and serialization."""
