"""Reference recordings: checking them, and keeping them as files."""
