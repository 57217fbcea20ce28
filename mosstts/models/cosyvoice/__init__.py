"""CosyVoice3: Qwen2 writes speech tokens, and a diffusion transformer and a vocoder turn them into sound."""
