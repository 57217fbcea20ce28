"""Many clients at once against a server of Demo: some leave early, some send nonsense, and the rest are listened to."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import openai

from mosstts.audio.live.encoder import FORMATS

from .served import audio_of, client_of, decoded, events_of
from .speech import listen, sentences, words_of

BAD_FIELDS = [
    {"input": ""},
    {"input": "Hello. " * 1000},
    {"input": "Zebra."},
    {"voice": "nobody"},
    {"speed": 9},
    {"response_format": "midi"},
    {"instructions": "x" * 300_000},
]


def run_trial(url, requests, clients, voices, first=0):
    """Counts the outcomes. `voices` has each name's sex. Of eight requests, two leave early and one is bad."""
    with client_of(url) as client, ThreadPoolExecutor(clients) as pool:
        return Counter(pool.map(lambda number: _one(client, number, voices), range(first, first + requests)))


def _one(client, number, voices):
    chance = random.Random(number)
    fields = {
        "model": "tts-1",
        "input": " ".join(sentences(chance.choice([1, 1, 2, 6]), number)),
        "voice": chance.choice(list(voices)),
        "response_format": chance.choice(list(FORMATS)),
        "stream_format": chance.choice(["audio", "sse"]),
        "extra_body": {"stream": chance.random() < 0.7},
    }
    if number % 4 == 0:
        return _leave(client, {**fields, "input": " ".join(sentences(40, number))}, chance)
    if number % 8 == 1:
        return _send_bad(client, {**fields, **chance.choice(BAD_FIELDS)})
    data = client.audio.speech.create(**fields).content
    if fields["stream_format"] == "sse":
        data = audio_of(events_of(data))
    heard = [(word.text, word.voice) for word in listen(decoded(data, fields["response_format"]))]
    expected = [(word, voices[fields["voice"]]) for word in words_of(fields["input"])]
    return "right" if heard == expected else f"wrong: {fields} gave {heard}"


def _leave(client, fields, chance):
    """After the first audio, or without waiting for any."""
    is_patient = fields["extra_body"]["stream"]
    try:
        timeout = 120 if is_patient else chance.uniform(0.01, 0.3)
        with client.audio.speech.with_streaming_response.create(**fields, timeout=timeout):
            return "left"
    except openai.APITimeoutError:
        return "no answer" if is_patient else "left"


def _send_bad(client, fields):
    try:
        client.audio.speech.create(**fields)
    except openai.APIStatusError as error:
        return "refused" if error.status_code in (400, 413) else f"failed with {error.status_code}"
    return f"accepted: {fields}"
