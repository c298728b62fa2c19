"""The command lines: their options, `paddlecrew-predict`, and the late import of Paddle."""
