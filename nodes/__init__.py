"""The nodes. Their ids, input names and widget order are a contract with users' saved workflows."""

from .dialogue import MossTTSDialogue
from .generate import MossTTSGenerate
from .model_loader import MossTTSModelLoader
from .sound_effect import MossTTSSoundEffect
from .voice_design import MossTTSVoiceDesign

TITLES = {
    MossTTSModelLoader: "MOSS-TTS Model Loader",
    MossTTSGenerate: "MOSS-TTS Generate",
    MossTTSVoiceDesign: "MOSS-TTS Voice Design",
    MossTTSSoundEffect: "MOSS-TTS Sound Effect",
    MossTTSDialogue: "MOSS-TTS Dialogue",
}
NODE_CLASS_MAPPINGS = {node.__name__: node for node in TITLES}
NODE_DISPLAY_NAME_MAPPINGS = {node.__name__: title for node, title in TITLES.items()}
