"""The material for calibrating: takes that the model generates itself, as its backbone reads them."""

import random
from dataclasses import replace
from itertools import cycle

import torch
from torch import Tensor

from ..core.types import Audio, OnProgress, Request, Voice
from ..decode.job import Generated, Job
from ..engine.catalog import Ability, ModelInfo
from ..models.moss.engine import MossEngine
from ..runtime.device import computing

LONGEST_TAKE = 240
SENTENCES = (
    "The ferry left at a quarter past six, and nobody on the pier waved.",
    "Could you tell me why the kitchen smells of burnt oranges?",
    "今天下午三点，我们在图书馆门口见面，别忘了带伞。",
    "Stop! Put that down before you break it!",
    "In 1987 the village had 412 people, two bakers and a single telephone.",
    "她轻轻地推开门，发现屋里一个人也没有。",
    "Well... I suppose it could have been worse. Much worse, actually.",
    "Preheat the oven, whisk the eggs with sugar, then fold in the flour.",
    "这个方案听起来不错，可是预算够不够呢？",
    "Le train du matin traverse la vallée avant le lever du soleil.",
    "Thanks for calling. Your parcel should reach you by Thursday evening.",
    "Am Wochenende wandern wir zum See, wenn das Wetter es erlaubt.",
    "明日の朝は雨が降るので、少し早めに家を出ましょう。",
    "¿Quién dejó la ventana abierta durante toda la noche?",
    "He whispered that the map was wrong, and that he had known it for days.",
    "太好了！我们终于赢得了这场比赛！",
    "오늘 저녁에는 가족과 함께 맛있는 음식을 먹을 거예요.",
    "Вечером над рекой поднялся густой белый туман.",
    "Quarterly revenue rose by nine percent, driven largely by overseas orders.",
)
VOICES = (
    "A calm, deep male voice, speaking slowly.",
    "A cheerful young woman who talks quickly.",
    "一位声音沙哑的老人，语气温和。",
    "An angry man, close to shouting.",
    "清脆的女声，像新闻播音员一样。",
    "A tired woman, almost whispering.",
)
SOUNDS = (
    "Heavy rain on a tin roof, with distant thunder.",
    "A dog barks twice in an empty street.",
    "热闹的集市，人声嘈杂。",
    "Footsteps on gravel, then a car door closes.",
    "Waves break on a rocky shore while gulls call.",
    "清晨森林里的鸟鸣和溪水声。",
    "A keyboard clatters in a quiet office, and a phone beeps.",
)


def backbone_inputs(engine: MossEngine, count: int, on_progress: OnProgress) -> list[Tensor]:
    """[positions, width] for each of `count` takes. Where the model clones, half of them clone the others."""
    family, requests = engine.family, _requests(engine.info, count)
    fresh = (count + 1) // 2 if engine.info.can(Ability.CLONE) else count
    results = _generate(engine, [family.job(request, _no_audio) for request in requests[:fresh]], on_progress)
    # The codes of a finished take stand in for this recording, so the codec never loads.
    placeholder = Voice(Audio(torch.ones(1, 1), engine.sample_rate))
    clones = []
    for request, result in zip(requests[fresh:], results, strict=False):
        codes, _ = family.codes(*result)
        clones.append(family.job(replace(request, voices=(placeholder,)), lambda _, codes=codes: codes))  # type: ignore[misc]
    results += _generate(engine, clones, on_progress)
    with computing():
        embedding = engine.load(engine.main_module, on_progress).embedding
        return [embedding.of_prompt(torch.cat([job.prompt, made.tokens])).cpu() for job, made in results]


def _generate(engine: MossEngine, jobs: list[Job], on_progress: OnProgress) -> list[tuple[Job, Generated]]:
    return list(engine.run(jobs, lambda _: None, on_progress))


def _no_audio(samples: Tensor) -> Tensor:
    raise AssertionError("a fresh take has no recording")


def _requests(model: ModelInfo, count: int) -> list[Request]:
    chance, requests = random.Random(0), []

    def sentence() -> str:
        return " ".join(chance.sample(sorted(model.vocabulary), 6)) if model.vocabulary else chance.choice(SENTENCES)

    for seed, task in zip(range(count), cycle(model.tasks)):
        request = Request(f"{sentence()} {sentence()}", task, seed=seed, max_new_tokens=LONGEST_TAKE)
        if task == "design":
            request = replace(request, instruction=chance.choice(VOICES))
        elif task == "sound":
            request = replace(request, text=chance.choice(SOUNDS), seconds=chance.randint(2, 10))
        elif task == "dialogue":
            request = replace(request, text=f"[S1] {sentence()} [S2] {sentence()}")
        requests.append(request)
    return requests
