"""Seeded prose, for tests that need pages of it."""

import random

WORDS = "ferry harbour lantern morning crossing island weather captain rope tide cold late slowly waited left".split()  # noqa: SIM905


def prose(paragraphs, seed=0):
    chance = random.Random(seed)

    def sentence():
        return " ".join(chance.choices(WORDS, k=chance.randint(5, 14))).capitalize() + "."

    return [" ".join(sentence() for _ in range(chance.randint(2, 5))) for _ in range(paragraphs)]
