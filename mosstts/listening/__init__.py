"""Checks the words of a take: Whisper transcribes it, and the transcript is compared with the text."""
