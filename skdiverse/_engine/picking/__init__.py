"""The speed work behind each strategy."""
