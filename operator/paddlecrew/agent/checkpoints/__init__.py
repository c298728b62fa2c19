"""The agent's part in resuming: it finds a whole checkpoint before a rank starts, and tidies up after it."""
