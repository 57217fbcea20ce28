"""Texts that Demo can say, what a recording of it holds, and an engine that can be made to fail."""

import random
import re
from dataclasses import replace

from mosstts import Engine
from mosstts.engine import catalog

from .hear import hear

WORDS = sorted(catalog.DEMO.vocabulary)


def sentences(count, seed=0, words=(2, 5)):
    chance = random.Random(seed)
    return [" ".join(chance.sample(WORDS, chance.randint(*words))).capitalize() + "." for _ in range(count)]


def words_of(text):
    return re.findall("[a-z]+", text.lower())


def listen(audio):
    return hear(audio.samples.mean(0).numpy(), audio.rate)


def said(audio):
    return [word.text for word in listen(audio)]


class Meddled(Engine):
    """Passes requests on and notes them. `change(request, take, times_asked)` may spoil a take."""

    description = fingerprint = "meddled"

    def __init__(self, engine, change=None, **info):
        self.engine, self.change, self.requests = engine, change, []
        self.info = replace(engine.info, **info)
        self.sample_rate, self.extra_steps, self.warnings = engine.sample_rate, engine.extra_steps, ()

    def takes(self, requests, on_progress):
        self.requests += requests
        for number, take in self.engine.takes([replace(request, frames=None) for request in requests], on_progress):
            times = sum(earlier.text == requests[number].text for earlier in self.requests)
            yield number, self.change(requests[number], take, times) if self.change else take
