"""The tags that users may write for Chatterbox and CosyVoice3. The model's tokenizer reads each as one token."""


def _bracketed(names: str) -> tuple[str, ...]:
    return tuple(f"[{name}]" for name in names.split())


def _phonemes(names: str) -> tuple[str, ...]:
    """A starred vowel stands for four tags: the bare one, and one for each stress."""
    return tuple(
        f"[{name.rstrip('*')}{stress}]"
        for name in names.split()
        for stress in (("", "0", "1", "2") if name.endswith("*") else ("",))
    )


# The makers' demo offers these. They do not say what the other tags do.
TURBO_SOUNDS = ("[clear throat]", *_bracketed("sigh shush cough groan sniff gasp chuckle laugh"))
TURBO_MANNERS = _bracketed("angry fear surprised whispering advertisement dramatic narration crying happy sarcastic")
TURBO_TAGS = TURBO_MANNERS + TURBO_SOUNDS

# Multilingual's vocabulary has these, but its makers promise nothing for them. It reads them in any case of letters.
MULTILINGUAL_TAGS = _bracketed(
    """giggle laughter guffaw inhale exhale sigh cry bark howl meow singing music whistle humming gasp groan whisper
    mumble sniff sneeze cough snore chew sip clear_throat kiss shhh gibberish"""
)

# CosyVoice3's tags are in no file. Their ids follow from the order of these three lists, so it must not change.
COSYVOICE_SOUNDS = (
    *("[breath]", "<strong>", "</strong>"),
    *_bracketed("noise laughter cough clucking accent quick_breath"),
    *("<laughter>", "</laughter>"),
    *_bracketed("hissing sigh vocalized-noise lipsmack mn"),
)
COSYVOICE_PHONEMES = _phonemes(
    """AA* AE* AH* AO* AW* AY* B CH D DH EH* ER* EY* F G HH IH* IY* JH K L M N NG OW* OY* P R S SH T TH UH* UW*
    V W Y Z ZH"""
)
COSYVOICE_PINYIN = _bracketed(
    """a ai an ang ao b c ch d e ei en eng f g h i ian in ing iu ià iàn iàng iào iá ián iáng iáo iè ié iòng ióng iù iú
    iā iān iāng iāo iē iě iōng iū iǎ iǎn iǎng iǎo iǒng iǔ j k l m n o ong ou p q r s sh t u uang ue un uo uà uài uàn
    uàng uá uái uán uáng uè ué uì uí uò uó uā uāi uān uāng uē uě uī uō uǎ uǎi uǎn uǎng uǐ uǒ vè w x y z zh à ài àn àng
    ào á ái án áng áo è èi èn èng èr é éi én éng ér ì ìn ìng í ín íng ò òng òu ó óng óu ù ùn ú ún ā āi ān āng āo ē ēi
    ēn ēng ě ěi ěn ěng ěr ī īn īng ō ōng ōu ū ūn ǎ ǎi ǎn ǎng ǎo ǐ ǐn ǐng ǒ ǒng ǒu ǔ ǔn ǘ ǚ ǜ"""
)
COSYVOICE_TAGS = COSYVOICE_SOUNDS + COSYVOICE_PHONEMES + COSYVOICE_PINYIN
