"""The text and the config of Chatterbox and CosyVoice3."""

import json
import shutil
from types import SimpleNamespace

import pytest
from support import s3_checkpoints
from support.buzzer import buzzing_voice
from support.fuzzing import damaged_file, damaged_text, fuzz
from support.other_cases import case, model_folder, needs_cases, node_cases, recorded
from support.paths import real_checkpoints

from mosstts import Request
from mosstts.core.errors import CheckpointError, InputError
from mosstts.engine import catalog
from mosstts.engine.adapting import adapt_request
from mosstts.engine.text_warnings import text_warnings
from mosstts.models.chatterbox import cangjie
from mosstts.models.chatterbox import text as chatterbox
from mosstts.models.chatterbox.text import MultilingualText, TurboText
from mosstts.models.cosyvoice import text as cosyvoice
from mosstts.models.cosyvoice.config import CosyConfig
from mosstts.models.cosyvoice.text import CosyText
from mosstts.models.s3.byte_pairs import MAX_ID
from mosstts.text import kanji, languages, model_tags

START, STOP = 255, 0


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """Folders with the real tokenizers, by model."""
    folders = {name: tmp_path_factory.mktemp(name) for name in s3_checkpoints.NAMES}
    for name, folder in folders.items():
        s3_checkpoints.write_real_settings(name, folder, real_checkpoints())
    return folders


@pytest.fixture
def turbo_folder(tmp_path):
    return s3_checkpoints.tiny("chatterbox-turbo", tmp_path / "turbo")


@pytest.fixture
def multilingual_folder(tmp_path):
    return s3_checkpoints.tiny("chatterbox", tmp_path / "multilingual")


@pytest.fixture
def cosy_folder(tmp_path):
    return shutil.copytree(s3_checkpoints.DATA / "cosyvoice3", tmp_path / "cosy")


@pytest.fixture
def no_pykakasi(monkeypatch):
    monkeypatch.setattr(kanji, "_converter", lambda: None)


def recorded_texts(variant, needs=None):
    """Without the rows in which we differ on purpose: the empty text, and typed control tokens."""
    (rows,) = [value for value in case("chatterbox-text").values() if isinstance(value, list)]
    rows = [row for row in rows if row["variant"] == variant and row.get("needs") == needs]
    return [row for row in rows if row["text"] and "[STOP]" not in row["text"]]


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")


@needs_cases
def test_turbo_gives_the_official_ids(real):
    text = TurboText(real["chatterbox-turbo"])
    rows = recorded_texts("turbo")
    assert len(rows) == 11
    for row in rows:
        assert text.ids(row["text"], None) == row["ids"], row["text"]


@needs_cases
def test_multilingual_gives_the_official_ids_in_every_language(no_pykakasi):
    text = MultilingualText(model_folder("chatterbox-mtl-tiny"))
    rows = recorded_texts("mtl")
    assert {languages.NAMES.get(row["language"]) for row in rows} == {*catalog.CHATTERBOX.languages, None}
    for row in rows:
        assert text.ids(row["text"], languages.NAMES.get(row["language"])) == [START, *row["ids"], STOP], row["text"]


@needs_cases
def test_kanji_are_read_as_the_official_code_reads_them_with_pykakasi():
    pytest.importorskip("pykakasi")
    text = MultilingualText(model_folder("chatterbox-mtl-tiny"))
    rows = recorded_texts("mtl", "pykakasi")
    assert [text.ids(row["text"], "Japanese")[1:-1] for row in rows] == [row["ids"] for row in rows] != []
    assert text_warnings(catalog.CHATTERBOX, rows[0]["text"], "Japanese") == []


def test_only_words_with_a_kanji_take_their_reading(monkeypatch):
    words = [("ガラス", "がらす"), ("は", "は"), ("花", "はな"), ("学", "がく")]
    converter = SimpleNamespace(convert=lambda text: [{"orig": word, "hira": reading} for word, reading in words])
    monkeypatch.setattr(kanji, "_converter", lambda: converter)
    assert kanji.in_hiragana("ガラスは花学") == "カ\u3099ラスは はなか\u3099く"


@pytest.mark.parametrize("name", [name for name in node_cases() if "convert" not in name])
def test_the_prompts_of_the_node_cases_have_the_official_ids(name):
    given, folder = case(name)["inputs"], model_folder(case(name)["model"])
    if name.startswith("chatterbox"):
        text = TurboText(folder) if "turbo" in name else MultilingualText(folder)
        ids = text.ids(given["text"], given.get("language"))
    else:
        prompt = CosyText(folder).prompt(given["text"], given.get("reference_text"), given.get("instruction"))
        assert (2 * prompt.counted, 20 * prompt.counted) == (case(name)["min_tokens"], case(name)["max_tokens"])
        assert prompt.continues_reference == bool(len(recorded(name)["prompt_speech_tokens"]))
        ids = prompt.ids
    assert ids == recorded(name)["text_ids"].tolist()


def official_cosy_ids(text, typed):
    """The official callers type the lead by hand."""
    lead, end, spoken = typed.partition(cosyvoice.END_OF_PROMPT)
    if not end:
        return text.encode(typed)
    ids = text.prompt(spoken or "a", None, lead.removeprefix(cosyvoice.OPENING)).ids
    return ids if spoken else ids[:-1]


@needs_cases
def test_cosyvoice_gives_the_recorded_ids():
    text = CosyText(model_folder("cosyvoice3-tiny"))
    for number, typed in enumerate(case("cosyvoice3-tokenize")["inputs"]["texts"]):
        assert official_cosy_ids(text, typed) == recorded("cosyvoice3-tokenize")[f"ids_{number}"].tolist(), typed


def test_cosyvoice_gives_the_official_ids_with_the_real_tokenizer(real):
    described = real_checkpoints() / catalog.COSYVOICE3.repository.name
    text = CosyText(real["cosyvoice3"])
    for row in json.loads((described / "prompt.json").read_bytes()):
        assert official_cosy_ids(text, row["text"]) == row["ids"], row["text"]
    added = json.loads((described / "added_tokens.reconstructed.json").read_bytes())
    assert {tag: text.encode(tag) for tag in text.tags} == {tag: [added[tag]] for tag in added if "<|" not in tag}


def test_the_listed_tags_are_those_of_the_real_tokenizers(real):
    assert set(TurboText(real["chatterbox-turbo"]).tags) == set(model_tags.TURBO_TAGS)
    assert MultilingualText(real["chatterbox"]).tags == model_tags.MULTILINGUAL_TAGS


def test_no_control_token_of_the_real_tokenizers_can_be_typed(real):
    assert 50256 not in TurboText(real["chatterbox-turbo"]).ids("a <|endoftext|> b<|endoftext|>", None)

    multilingual = MultilingualText(real["chatterbox"])
    added = json.loads((real["chatterbox"] / chatterbox.GRAPHEMES_FILE).read_bytes())["added_tokens"]
    controls = {token["content"]: token["id"] for token in added if token["content"] not in multilingual.tags}
    for spelling in controls:
        full_width = "".join(chr(ord(character) + 0xFEE0) for character in spelling)  # NFKD makes it the same
        for language in ("English", "Chinese", "Japanese"):
            assert not set(multilingual.ids(f"a{spelling}{full_width}", language)[2:-1]) & set(controls.values())

    typed = "".join(token for token in cosyvoice.ADDED_TOKENS if "<|" in token)
    cosy = CosyText(real["cosyvoice3"])
    for transcript, instruction in ((None, None), (typed, None), (None, typed)):
        assert [number for number in cosy.prompt(typed, transcript, instruction).ids if number >= 151643] == [151646]


def test_tags_are_one_token_and_control_tokens_stay_text(turbo_folder, multilingual_folder, cosy_folder):
    (turbo_folder / "added_tokens.json").write_text(json.dumps({"[laugh]": 259, "<|endoftext|>": 258}))
    turbo = TurboText(turbo_folder)
    assert [number for number in turbo.ids("<|endoftext|>[laugh][Laugh]", None) if number >= 258] == [259]
    assert turbo.tags == ("[laugh]",)

    multilingual = MultilingualText(multilingual_folder)
    ids = multilingual.ids("[Sigh][fr][STOP][SPACE][cj_a]", "Thai")
    assert [number for number in ids if not 2 < number < START] == [START, 257, STOP]

    cosy = CosyText(cosy_folder)
    first_added = len(json.loads((cosy_folder / cosyvoice.TOKENIZER_FOLDER / "vocab.json").read_bytes()))
    ids = cosy.prompt("<|endofprompt|><strong>", "[breath]<|im_end|>", None).ids
    added = [cosyvoice.ADDED_TOKENS[number - first_added] for number in ids if number >= first_added]
    assert added == ["<|endofprompt|>", "[breath]", "<strong>"]


def test_an_instruction_wins_over_a_transcript_and_blank_ones_count_as_none(cosy_folder):
    text = CosyText(cosy_folder)
    assert text.prompt("Hi.", "Yes.", "Shout.") == text.prompt("Hi.", None, "Shout.")
    assert text.prompt("Hi.", " \n", " ") == text.prompt("Hi.", None, None)
    assert text.prompt("Hi.", "Yes.", " ").continues_reference


def test_chinese_and_japanese_are_recognised_where_no_language_is_named(multilingual_folder):
    text = MultilingualText(multilingual_folder)
    assert text.ids("你好。", None) == text.ids("你好。", "Chinese")
    assert text.ids("はい。", None) == text.ids("はい。", "Japanese")
    assert len(text.ids("Yes.", None)) == len(text.ids("Yes.", "English")) - 1


def test_a_cangjie_code_is_that_of_the_last_entry_with_its_rank(tmp_path):
    path = tmp_path / cangjie.FILE_NAME
    path.write_text(json.dumps(["日\ta", "。\ta", "曰\tb", "曰\ta\t[u]", "日\ta", "已\ta"]))
    assert cangjie.read_codes(path) == {"日": "a", "曰": "a2", "已": "a4"}


def test_only_chinese_needs_the_cangjie_table(multilingual_folder):
    (multilingual_folder / cangjie.FILE_NAME).unlink()
    text = MultilingualText(multilingual_folder)
    assert text.ids("Hi.", "English")
    with pytest.raises(CheckpointError, match="has no Cangjie5_TC"):
        text.ids("你好", "Chinese")


def test_an_empty_text_and_one_beyond_the_models_tables_are_refused(turbo_folder, multilingual_folder, cosy_folder):
    for text, limit in ((TurboText(turbo_folder), 1024), (MultilingualText(multilingual_folder), 2050)):
        with pytest.raises(InputError, match="text is empty"):
            text.ids(" \n", None)
        longest = "a" * (limit - len(text.ids("a", None)) + 1)
        assert len(text.ids(longest, None)) == limit
        with pytest.raises(InputError, match=f"makes {limit + 1} tokens"):
            text.ids(longest + "a", None)
    with pytest.raises(InputError, match="text is empty"):
        CosyText(cosy_folder).prompt("", "Yes.", None)


@pytest.mark.parametrize(
    ("model", "text", "language", "expected"),
    [
        ("chatterbox-turbo", "A naïve café, 5 ﬁsh and Hawaiʻi [laugh] 🙂", None, None),
        ("chatterbox-turbo", "Say привет.", None, "only English, and the text has п р и в е т."),
        ("chatterbox", "Ça va ? Καλημέρα 안녕 שלום", "French", None),
        ("chatterbox", "Ça va ?", None, "Set language."),
        ("chatterbox", "你好。", None, None),
        ("chatterbox", "你好。", "Cantonese", "reads the text as Chinese"),
        ("chatterbox", "Hello, 北京.", "English", "leaves out Chinese characters unless language is"),
        ("chatterbox", "ガラスのコーヒー。", "Japanese", None),
        ("chatterbox", "今日は。", "Japanese", "cannot read kanji"),
        ("chatterbox", "今日は。", None, "pip install pykakasi"),
        ("chatterbox", "Say กา.", "English", "does not know the script of ก า"),
        ("cosyvoice3", "今日は。", None, "katakana"),
        ("cosyvoice3", "レキシ ニ 你好", None, None),
    ],
)
def test_what_a_model_would_lose_of_a_text_is_warned_of(no_pykakasi, model, text, language, expected):
    _, warnings = adapt_request(Request(text, voices=(buzzing_voice(),), language=language), catalog.find(model))
    assert [expected in warning for warning in warnings] == [True] if expected else warnings == []


def test_norwegian_is_chatterboxs_alone_and_ends_the_menu():
    assert [model.name for model in catalog.MODELS if "Norwegian" in model.languages] == ["chatterbox"]
    assert languages.ALL[-1] == languages.language_name("nb-NO") == languages.language_name("no") == "Norwegian"


def test_merges_may_have_windows_line_ends_and_start_with_a_hash(turbo_folder):
    vocabulary = json.loads((turbo_folder / "vocab.json").read_bytes())
    (turbo_folder / "vocab.json").write_text(json.dumps({**vocabulary, "##": 300}))
    (turbo_folder / "merges.txt").write_bytes("# #\r\nh e\r\n\r\n".encode("utf-8-sig"))
    assert TurboText(turbo_folder).ids("##he", None) == [300, vocabulary["he"], vocabulary["."]]


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("merges.txt", "h e", "h x", r"Line 3 of .*merges.txt is not a merge"),
        ("merges.txt", "Ġ t\nh e\n", "", "merges.txt has no merges"),
        ("vocab.json", '"a"', '"aa"', "vocab.json lacks the tokens of some bytes"),
        ("vocab.json", '"!": 0', '"!": -1', "vocab.json cannot be used: the token '!' has no valid id"),
        ("added_tokens.json", "259", '"259"', r"added_tokens.json cannot be used: the token '\[laugh\]'"),
    ],
)
def test_a_damaged_vocabulary_is_refused_by_name(turbo_folder, file, old, new, expected):
    edit(turbo_folder / file, old, new)
    with pytest.raises(CheckpointError, match=expected):
        TurboText(turbo_folder)


def test_the_real_yaml_has_the_specified_values():
    config = CosyConfig.read(real_checkpoints() / catalog.COSYVOICE3.repository.name)
    assert (config.sample_rate, config.spk_embed_dim, config.speech_token_size) == (24000, 192, 6561)
    assert tuple(vars(config.sampling).values()) == (0.8, 25, 10, 0.1)
    assert tuple(vars(config.flow).values())[:-1] == (6561, 1024, 3, 0.7)
    assert tuple(vars(config.flow.estimator).values()) == (1024, 22, 16, 64, 2)
    dilations = ((1, 3, 5),) * 3
    assert tuple(vars(config.hift).values()) == (
        *(512, 0.1, 0.003, 10, (8, 5, 3), (16, 11, 7), (3, 7, 11), dilations, (7, 7, 11), dilations, 0.1, 0.99, 512),
    )


def test_the_yamls_tags_are_not_run_and_its_numbers_may_have_any_form(cosy_folder, tmp_path):
    made = tmp_path / "made"
    tags = f"a: !apply:os.mkdir ['{made}']\nb: !!python/object/apply:os.mkdir ['{made}']\n"
    edit(cosy_folder / "cosyvoice3.yaml", "sample_rate: 24000", f"{tags}sample_rate: 24_000")
    edit(cosy_folder / "cosyvoice3.yaml", "nsf_sigma: 0.003", "nsf_sigma: 5e-3")
    assert CosyConfig.read(cosy_folder).hift.nsf_sigma == 0.005 and not made.exists()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("top_k: 25", "", "`llm.sampling.top_k` is missing"),
        ("top_k: 25", "top_k: 2.5", "`llm.sampling.top_k` is not a whole number"),
        ("top_p: 0.8", "top_p: nan", "`llm.sampling.top_p` is not between 0 and 1"),
        ("depth: 2", "depth: !ref <x>", "`flow.decoder.estimator.depth` is not a whole number"),
        ("[16, 11, 7]", "[16, 11]", "`hift.upsample_kernel_sizes` has 2 entries instead of 3"),
        ("[8, 5, 3]", "[8, 5, 2]", "`hift.upsample_rates` does not multiply to 120"),
        ("[[1, 3, 5],", "[1,", "`hift.resblock_dilation_sizes` is not a list"),
        ("sample_rate: 24000", "sample_rate: 22050", "`sample_rate` is not 24000"),
        ("[8, 5, 3]", "[8, 5, 3", "is not valid YAML"),
        pytest.param("top_k: 25", "top_k: " + "[" * 5000, "is not valid YAML", id="nested"),
        pytest.param("top_k: 25", "#" * 100_000, "has over 100 kB", id="large"),
    ],
)
def test_a_wrong_yaml_is_refused_with_its_key(cosy_folder, old, new, expected):
    edit(cosy_folder / "cosyvoice3.yaml", old, new)
    with pytest.raises(CheckpointError, match=f"cosyvoice3.yaml .*{expected}"):
        CosyConfig.read(cosy_folder)


def test_a_damaged_yaml_is_read_or_refused(cosy_folder):
    path = cosy_folder / "cosyvoice3.yaml"
    sound = path.read_bytes()
    pieces = [b"&a ", b"*a", b"<<: ", b"[", b"{", b"? ", b"\n", b"9", b"\xff", b"!", b'"\\U99999999"', b"%", b"---\n"]

    def attempt(chance):
        path.write_bytes(damaged_text(sound, pieces, chance))
        CosyConfig.read(cosy_folder)

    assert fuzz("yaml", 100, attempt) > 30


@pytest.mark.parametrize(
    "file", ["vocab.json", "merges.txt", "added_tokens.json", chatterbox.GRAPHEMES_FILE, cangjie.FILE_NAME]
)
def test_a_damaged_tokenizer_is_read_or_refused(turbo_folder, multilingual_folder, file):
    folder, kind = (
        (turbo_folder, TurboText) if (turbo_folder / file).exists() else (multilingual_folder, MultilingualText)
    )
    sound = (folder / file).read_bytes()

    def attempt(chance):
        (folder / file).write_bytes(sound)
        (folder / file).write_bytes(damaged_file(folder / file, chance))
        text = kind(folder)
        assert all(0 <= number < MAX_ID for number in text.ids("The 你日 [sigh] é.", "Chinese"))

    assert fuzz(file, 100, attempt) > 10
