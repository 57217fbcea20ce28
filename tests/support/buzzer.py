"""An engine without a model, for tests of planning and recording that need no words to be heard."""

import torch

from mosstts import Audio, Engine, Progress, Take, Voice

RATE = 8000


def buzz(seconds, rate=RATE):
    """A square wave, whose samples are the same on every machine."""
    return Audio(((torch.arange(round(seconds * rate)) // 10 % 2) * 0.25 - 0.125)[None], rate)


def buzzing_voice(seconds=6, transcript=""):
    return Voice(buzz(seconds), transcript)


class Buzzer(Engine):
    """Buzzes for as long as each text should take, and gives the takes in reverse order.

    `seconds(request)` may choose another length. A take stops at the request's `max_new_tokens`, as a model's does.
    """

    description = "buzzer"
    fingerprint = "buzzer"
    sample_rate = RATE
    warnings = ()

    def __init__(self, info, seconds=None):
        self.info = info
        self.seconds = seconds or self.natural_seconds
        self.calls = []
        self.requests = []

    def natural_seconds(self, request):
        return (request.frames or self.info.expected_frames(request.text)) / self.info.frame_rate

    def takes(self, requests, on_progress):
        self.calls.append(list(requests))
        self.requests += requests
        for index in reversed(range(len(requests))):
            on_progress(Progress("generating", 1, 2))
            wanted_steps = max(1, round(self.seconds(requests[index]) * self.info.frame_rate))
            steps = min(wanted_steps, requests[index].max_new_tokens)
            ending = "limit" if steps < wanted_steps else "natural"
            yield index, Take(buzz(steps / self.info.frame_rate, self.sample_rate), ending, steps, "none")
