"""Names that saved workflows depend on."""

CATEGORY = "audio/MOSS-TTS"
PIPE = "MOSS_TTS_PIPE"
VOICE = "MOSS_TTS_VOICE"
CAST = "MOSS_TTS_CAST"
LISTENER = "MOSS_TTS_LISTENER"
AUTO = "auto"
SINGLE_TAKE = "single take"
