"""Chooses a token from the network's scores, by the temperature and `top_p` and nothing else."""

import random

import numpy as np
from numpy.typing import NDArray


def choose_token(logits: NDArray[np.float32], temperature: float, top_p: float, chance: random.Random) -> int:
    """Takes at most one number from `chance`, so a reply doesn't depend on how its steps were divided."""
    if not temperature:
        return int(logits.argmax())
    weights = np.exp((logits - logits.max()) / np.float32(temperature))
    if top_p < 1:
        likeliest_first = np.sort(weights)[::-1]
        running = np.cumsum(likeliest_first, dtype=np.float64)
        weights[weights < likeliest_first[np.searchsorted(running, top_p * running[-1])]] = 0
    running = np.cumsum(weights, dtype=np.float64)
    return int(np.searchsorted(running, chance.random() * running[-1], side="right"))
