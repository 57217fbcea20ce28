"""The calibration data: takes that the model generates itself, as the vectors that its backbone is given."""

import random
from dataclasses import replace

import torch
from torch import Tensor

from ..core.types import Audio, OnProgress, Request, Task, Voice
from ..decode.job import Generated, Job
from ..engine.model_info import Ability, ModelInfo
from ..models.moss.engine import MossEngine
from ..runtime.computing import computing

MAX_TAKE_STEPS = 240
WORDS_IN_A_SENTENCE = 6  # for a model that knows only a few words, such as Demo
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
    """Generate `count` takes, and embed each with its prompt as [positions, width] on the CPU.

    If the model can clone, the second half of the takes clone the first, so that references are in the data too.
    """
    requests = _requests(engine.info, count)
    plain_count = (count + 1) // 2 if engine.info.can(Ability.CLONE) else count
    plain_jobs = [engine.family.job(request, _no_reference) for request in requests[:plain_count]]
    takes = _generate(engine, plain_jobs, on_progress)

    cloning_jobs = []
    for request, (job, generated) in zip(requests[plain_count:], takes, strict=False):
        codes, _ = engine.family.codes(job, generated)
        cloning_jobs.append(_cloning_job(engine, request, codes))
    takes += _generate(engine, cloning_jobs, on_progress)

    with computing():
        embedding = engine.load(engine.main_module, on_progress).embedding
        return [embedding.of_prompt(torch.cat([job.prompt, generated.tokens])).cpu() for job, generated in takes]


def _generate(engine: MossEngine, jobs: list[Job], on_progress: OnProgress) -> list[tuple[Job, Generated]]:
    """Run the jobs, and return their results in the jobs' order, which is not the order in which they end."""
    results = dict(engine.run(jobs, lambda warning: None, on_progress))
    return [(job, results[job]) for job in jobs]


def _cloning_job(engine: MossEngine, request: Request, codes: Tensor) -> Job:
    """The request with `codes` as its reference. The voice's audio is only a placeholder, so the codec never loads."""
    placeholder = Voice(Audio(torch.ones(1, 1), engine.sample_rate))
    return engine.family.job(replace(request, voices=(placeholder,)), lambda samples: codes)


def _no_reference(samples: Tensor) -> Tensor:
    raise AssertionError("a request without a voice has nothing to encode")


def _requests(model: ModelInfo, count: int) -> list[Request]:
    """Requests for each of the model's tasks in turn. They are the same in every run."""
    rng = random.Random(0)
    requests = []
    for index in range(count):
        task = model.tasks[index % len(model.tasks)]
        requests.append(_request(model, task, index, rng))
    return requests


def _request(model: ModelInfo, task: Task, seed: int, rng: random.Random) -> Request:
    text = f"{_sentence(model, rng)} {_sentence(model, rng)}"
    request = Request(text, task, seed=seed, max_new_tokens=MAX_TAKE_STEPS)
    if task == "design":
        return replace(request, instruction=rng.choice(VOICES))
    if task == "sound":
        return replace(request, text=rng.choice(SOUNDS), seconds=rng.randint(2, 10))
    if task == "dialogue":
        return replace(request, text=f"[S1] {_sentence(model, rng)} [S2] {_sentence(model, rng)}")
    return request


def _sentence(model: ModelInfo, rng: random.Random) -> str:
    if model.vocabulary:
        return " ".join(rng.sample(sorted(model.vocabulary), WORDS_IN_A_SENTENCE))
    return rng.choice(SENTENCES)
