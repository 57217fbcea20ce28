"""The sizes of Whisper that can be downloaded as a listener, each at a pinned revision."""

from ..checkpoints.repository import Repository

FILES = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")
REVISIONS = {
    "base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "small": "973afd24965f72e36ca33b3055d56a652f456b4d",
    "medium": "abdf7c39ab9d0397620ccaea8974cc764cd0953e",
    "large-v3-turbo": "41f01f3fe87f28c78e2fbf8b568835947dd65ed9",
}
# The first size is the default.
SIZES = {size: Repository(f"openai/whisper-{size}", revision, FILES) for size, revision in REVISIONS.items()}
