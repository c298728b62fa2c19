"""Speech recognition with DeepSpeech2."""
