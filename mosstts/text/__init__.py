"""Users' text: tokenising it, the official clean-ups, speaker tags and languages."""
