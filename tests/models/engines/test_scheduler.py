"""The OpenVINO engine's scheduler, on a network that is simple enough to know each right reply."""

import random
from collections import Counter

import numpy as np
import pytest

from specloom.models.engines.openvino.attention_cache import BLOCK
from specloom.models.engines.openvino.guessing import guess_next
from specloom.models.engines.openvino.sampling import choose_token
from specloom.models.engines.openvino.scheduler import Generation, Scheduler

VOCABULARY = 4


def logits_after(tokens):
    """They depend on every token so far, so one that is missing or stale changes the reply."""
    return np.random.default_rng(abs(hash(tuple(tokens)))).normal(size=VOCABULARY).astype(np.float32)


class Network:
    """Knows of earlier tokens only through the blocks that it is given, as the real one does."""

    def __init__(self, block_count, logits=logits_after):
        self.block_count, self.logits = block_count, logits
        self.cache = np.full((block_count, BLOCK), -1)
        self.steps = self.tokens_read = 0

    def copy_block(self, source, target):
        self.cache[target] = self.cache[source]

    def run(self, spans):
        self.steps += 1
        for span in spans:
            self.tokens_read += len(span.tokens)
            for position, token in enumerate(span.tokens, span.start):
                self.cache[span.blocks[position // BLOCK], position % BLOCK] = token
        rows = []
        for span in spans:
            text = self.cache[span.blocks].ravel().tolist()
            rows.append([self.logits(text[: end + 1]) for end in range(span.end - span.scored, span.end)])
        return rows


def written_alone(generation):
    chance, reply = random.Random(generation.seed), []
    while len(reply) < generation.max_tokens and generation.end_ids.isdisjoint(reply):
        logits = logits_after([*generation.prompt, *reply])
        reply.append(choose_token(logits, generation.temperature, generation.top_p, chance))
    return reply


def finish(scheduler, replies):
    while not scheduler.is_idle:
        for name, tokens in scheduler.step().items():
            replies.setdefault(name, []).extend(tokens)
    return replies


@pytest.mark.parametrize("seed", range(12))
def test_replies_are_what_each_would_be_alone_however_they_share_wait_and_are_set_aside(seed):
    chance = random.Random(seed)
    scheduler = Scheduler(Network(block_count=chance.choice([13, 16, 60])))
    generations, replies, cancelled = [], {}, set()
    for name in range(25):
        earlier = chance.choice(generations).prompt if generations else []
        shared = earlier[: chance.choice([0, 31, 32, 33, 64, 300])]
        prompt = [*shared, *chance.choices(range(VOCABULARY), k=chance.choice([0, 1, 5, 32, 290]))][:330]
        ends = frozenset(chance.choice([[], [], [3]]))
        generations.append(
            Generation(prompt or [0], chance.choice([1, 9, 80]), chance.choice([0, 1]), 1, name, ends)
        )
        scheduler.add(name, generations[-1])
        for _ in range(chance.choice([0, 0, 1, 10])):
            if not scheduler.is_idle:
                for other, tokens in scheduler.step().items():
                    replies.setdefault(other, []).extend(tokens)
        if chance.random() < 0.2:
            victim = chance.randrange(name + 1)
            cancelled.add(victim)
            scheduler.cancel(victim)
    finish(scheduler, replies)

    for name, generation in enumerate(generations):
        reply, expected = replies.get(name, []), written_alone(generation)
        assert reply == (expected[: len(reply)] if name in cancelled else expected)


def test_a_shared_prompt_is_read_once_even_after_its_replies_have_ended():
    network, prompt = Network(64), random.Random(0).choices(range(VOCABULARY), k=300)
    scheduler = Scheduler(network)
    for name in range(8):
        scheduler.add(name, Generation(prompt, 1))
    assert len(finish(scheduler, {})) == 8
    scheduler.add("later", Generation([*prompt, 1, 2], 1))
    finish(scheduler, {})
    # Each reads its own last token, to get the scores for the next.
    assert network.tokens_read == 300 + 7 + 2


def test_a_reply_that_copies_its_prompt_takes_few_steps():
    def counting(tokens):
        return np.eye(100, dtype=np.float32)[(tokens[-1] + 1) % 100]

    network = Network(16, counting)
    scheduler = Scheduler(network)
    scheduler.add("copy", Generation([*range(100), 0], 90))
    assert finish(scheduler, {}) == {"copy": list(range(1, 91))}
    assert network.steps < 15


def test_a_guess_follows_the_longest_match_and_is_shorter_in_a_full_batch():
    tokens = [*range(40), 8, 9, 70, 71, *range(10)]
    alone, in_batch = guess_next(tokens, replies=1), guess_next(tokens, replies=32)
    assert (alone[:4], in_batch) == ([10, 11, 12, 13], [10])
    assert guess_next([1, 2, 3], replies=1) == guess_next([1], replies=1) == []


def test_a_reply_begins_with_one_of_its_first_choices():
    scheduler = Scheduler(Network(8))
    for seed in range(30):
        scheduler.add(seed, Generation([0, 1], 3, temperature=5, seed=seed, first_choices=[1, 3]))
    replies = finish(scheduler, {}).values()
    assert ({reply[0] for reply in replies}, {reply[1] for reply in replies}) == ({1, 3}, {0, 1, 2, 3})


@pytest.mark.parametrize(
    ("temperature", "top_p", "shares"),
    [(1, 1, [0.1, 0.6, 0.3]), (0.5, 1, [1 / 46, 36 / 46, 9 / 46]), (1, 0.7, [0, 2 / 3, 1 / 3])],
)
def test_tokens_are_drawn_as_often_as_the_temperature_and_top_p_say(temperature, top_p, shares):
    logits, chance = np.log(np.array([0.1, 0.6, 0.3], np.float32)), random.Random(0)
    drawn = Counter(choose_token(logits, temperature, top_p, chance) for _ in range(3000))
    assert [drawn[token] / 3000 for token in range(3)] == pytest.approx(shares, abs=0.03)
