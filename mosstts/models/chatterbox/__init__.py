"""Chatterbox Turbo and Multilingual: T3 writes speech tokens, and S3Gen turns them into sound."""
