"""Speech data: manifests, audio, features, vocabularies and statistics. Nothing here imports Paddle."""
