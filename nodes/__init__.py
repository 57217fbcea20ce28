"""The nodes. Their ids, input names and widget order are a contract with users' saved workflows."""

from .book import MossTTSBook
from .convert_voice import MossTTSConvertVoice
from .correct_text import MossTTSCorrectText
from .dialogue import MossTTSDialogue
from .dub import MossTTSDub
from .generate import MossTTSGenerate
from .listener import MossTTSListener
from .load_lora import MossTTSLoadLoRA
from .load_text import MossTTSLoadText
from .model_loader import MossTTSModelLoader
from .registry import NODE_CLASS_MAPPINGS, NODE_DISPLAY_NAME_MAPPINGS, register
from .remote import MossTTSRemote
from .saving import MossTTSSaveAudio, MossTTSSaveSubtitles
from .script import MossTTSCast, MossTTSScript
from .sound_effect import MossTTSSoundEffect
from .transcribe import MossTTSTranscribe
from .video_sound import MossTTSVideoSound
from .voice_design import MossTTSVoiceDesign
from .voices import MossTTSLoadVoice, MossTTSSaveVoice, MossTTSVoice

__all__ = ["NODE_CLASS_MAPPINGS", "NODE_DISPLAY_NAME_MAPPINGS"]

register(
    MossTTSModelLoader,
    "Model Loader",
    ["load speech model", "text to speech model", "chatterbox", "cosyvoice", "加载语音模型"],
)
register(
    MossTTSGenerate,
    "Generate",
    ["text to speech", "speak", "voice clone", "voice cloning", "audiobook", "文本转语音", "语音合成", "声音克隆"],
)
register(MossTTSVoiceDesign, "Voice Design", ["describe a voice", "speech from a description", "音色设计"])
register(MossTTSSoundEffect, "Sound Effect", ["text to sound", "sfx", "foley", "ambience", "音效"])
register(MossTTSDialogue, "Dialogue", ["conversation", "podcast", "multi-speaker speech", "对话", "播客"])
register(MossTTSVoice, "Voice", ["voice clone", "reference recording", "克隆音色", "参考音频"])
register(MossTTSSaveVoice, "Save Voice", ["voice library", "保存音色"])
register(MossTTSLoadVoice, "Load Voice", ["voice library", "saved voice", "加载音色"])
register(MossTTSCast, "Cast", ["character", "speaker", "角色"])
register(MossTTSScript, "Script", ["audio drama", "podcast", "multi-speaker speech", "剧本", "广播剧"])
register(MossTTSDub, "Dub", ["subtitles to speech", "srt", "voice-over", "配音", "字幕"])
register(MossTTSVideoSound, "Video Sound", ["audio from video", "extract audio", "soundtrack", "提取视频音频"])
register(MossTTSCorrectText, "Correct Text", ["edit subtitles", "edit transcript", "proofread", "校对", "编辑字幕"])
register(MossTTSLoadText, "Load Text", ["book", "epub", "subtitles", "srt", "电子书", "加载文本"])
register(MossTTSListener, "Listener", ["whisper", "speech recognition", "语音识别"])
register(MossTTSTranscribe, "Transcribe", ["speech to text", "make subtitles", "whisper", "srt", "转写", "生成字幕"])
register(MossTTSRemote, "Remote", ["speech server", "sglang", "vllm", "远程服务器"])
register(MossTTSBook, "Book", ["audiobook", "epub to speech", "m4b", "acx", "有声书", "电子书"])
register(
    MossTTSConvertVoice, "Convert Voice", ["voice conversion", "voice changer", "speech to speech", "变声", "音色转换"]
)
register(MossTTSSaveAudio, "Save Audio", ["podcast", "mp3", "save tracks", "mastering", "保存音频", "播客"])
register(MossTTSSaveSubtitles, "Save Subtitles", ["srt", "captions", "保存字幕"])
register(MossTTSLoadLoRA, "Load LoRA", ["adapter", "peft", "fine-tune", "加载LoRA", "微调"])
