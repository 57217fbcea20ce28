"""CosyVoice3's text prompt: a lead that sets the mode, and then the text."""

from dataclasses import dataclass
from pathlib import Path

from ...core.errors import InputError
from ...core.messages import Message
from ...text.model_tags import COSYVOICE_PHONEMES, COSYVOICE_PINYIN, COSYVOICE_SOUNDS, COSYVOICE_TAGS
from ..s3.byte_pairs import BytePairs, TagMatcher

TOKENIZER_FOLDER = "CosyVoice-BlankEN"
QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
OPENING = "You are a helpful assistant."
END_OF_PROMPT = "<|endofprompt|>"
# The official code numbers these on from the end of vocab.json.
ADDED_TOKENS = (
    *("<|endoftext|>", "<|im_start|>", "<|im_end|>", END_OF_PROMPT),
    *COSYVOICE_SOUNDS,
    "<|endofsystem|>",
    *COSYVOICE_PHONEMES,
    *COSYVOICE_PINYIN,
)


@dataclass(frozen=True)
class TextPrompt:
    ids: list[int]  # of the lead and the text
    counted: int  # how many of them the shortest and the longest take are reckoned from
    continues_reference: bool  # the reference's speech tokens end the language model's prompt


class CosyText:
    tags = COSYVOICE_TAGS

    def __init__(self, folder: Path) -> None:
        """`folder` is the model's, which has the tokenizer in a folder of its own."""
        self._byte_pairs = BytePairs(folder / TOKENIZER_FOLDER, QWEN_WORDS, nfc=True)
        added = {token: number for number, token in enumerate(ADDED_TOKENS, self._byte_pairs.size)}
        self._end_of_prompt = added[END_OF_PROMPT]
        self._tags = TagMatcher({tag: added[tag] for tag in self.tags})

    def encode(self, text: str) -> list[int]:
        """The ids of a user's text, in which tags count and control tokens do not."""
        return self._tags.encode(text, self._byte_pairs.encode)

    def prompt(self, text: str, transcript: str | None, instruction: str | None) -> TextPrompt:
        """No official mode takes both an instruction and a transcript, so the instruction wins."""
        if not text.strip():
            raise InputError(Message("{text} is empty. Write something to speak."))
        text_ids = self.encode(text)
        instruction = (instruction or "").strip()
        transcript = (transcript or "").strip()
        if instruction:
            lead = [*self.encode(f"{OPENING} {instruction}"), self._end_of_prompt]
            return TextPrompt(lead + text_ids, len(text_ids), continues_reference=False)
        lead = [*self.encode(OPENING), self._end_of_prompt]
        if transcript:
            return TextPrompt(lead + self.encode(transcript) + text_ids, len(text_ids), continues_reference=True)
        # In the cross-lingual mode the makers type the lead into the text, so it counts too.
        return TextPrompt(lead + text_ids, len(lead) + len(text_ids), continues_reference=False)
