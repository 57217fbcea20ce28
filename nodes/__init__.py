"""The nodes. Their ids, input names and widget order are a contract with users' saved workflows."""

from .dialogue import MossTTSDialogue
from .dub import MossTTSDub
from .generate import MossTTSGenerate
from .listener import MossTTSListener
from .load_text import MossTTSLoadText
from .model_loader import MossTTSModelLoader
from .remote import MossTTSRemote
from .script import MossTTSCast, MossTTSScript
from .sound_effect import MossTTSSoundEffect
from .voice_design import MossTTSVoiceDesign
from .voices import MossTTSLoadVoice, MossTTSSaveVoice, MossTTSVoice

TITLES = {
    MossTTSModelLoader: "MOSS-TTS Model Loader",
    MossTTSGenerate: "MOSS-TTS Generate",
    MossTTSVoiceDesign: "MOSS-TTS Voice Design",
    MossTTSSoundEffect: "MOSS-TTS Sound Effect",
    MossTTSDialogue: "MOSS-TTS Dialogue",
    MossTTSVoice: "MOSS-TTS Voice",
    MossTTSSaveVoice: "MOSS-TTS Save Voice",
    MossTTSLoadVoice: "MOSS-TTS Load Voice",
    MossTTSCast: "MOSS-TTS Cast",
    MossTTSScript: "MOSS-TTS Script",
    MossTTSDub: "MOSS-TTS Dub",
    MossTTSLoadText: "MOSS-TTS Load Text",
    MossTTSListener: "MOSS-TTS Listener",
    MossTTSRemote: "MOSS-TTS Remote",
}
NODE_CLASS_MAPPINGS = {node.__name__: node for node in TITLES}
NODE_DISPLAY_NAME_MAPPINGS = {node.__name__: title for node, title in TITLES.items()}
