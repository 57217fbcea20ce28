"""Hearing which words a take holds."""
