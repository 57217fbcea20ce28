"""Users' text files, books and subtitles."""
