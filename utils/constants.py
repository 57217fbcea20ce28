"""Names that saved workflows depend on."""

CATEGORY = "audio/MOSS-TTS"
PIPE = "MOSS_TTS_PIPE"
MODELS_FOLDER = "moss-tts"
AUTO = "auto"
SINGLE_TAKE = "single take"
