"""What Chatterbox and CosyVoice3 share: speech tokens, a flow from those to a mel spectrogram, and a vocoder."""
