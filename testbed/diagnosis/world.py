"""Seeded prompts and conversations."""

import copy
import string

from testbed.diagnosis.apis import Ask, Turn


class World:
    def __init__(self, random, provider, send=None):
        self.api, self.random, self.provider, self._send = provider.api, random, provider, send
        self.worker = 0  # the process that makes the next call
        self._words = [
            "".join(random.choices(string.ascii_lowercase, k=random.randint(2, 9))) for _ in range(800)
        ]

    def wait(self, seconds):
        self.provider.now += seconds

    def send(self, ask, is_seen=True):
        self.wait(self.random.uniform(0.5, 4))
        self._send(ask, is_seen)

    def prose(self, fewest_words, most_words=None):
        words = self.random.choices(
            self._words, k=self.random.randint(fewest_words, most_words or fewest_words)
        )
        ends = self.random.choices([" ", ". ", ".\n"], [30, 2, 1], k=len(words))
        return "".join(word + end for word, end in zip(words, ends, strict=True))

    def tool(self):
        properties = {
            f"{name}_{n}": self.prose(3, 10) for n, name in enumerate(self.random.sample(self._words, 3))
        }
        return "_".join(self.random.sample(self._words, 2)), self.prose(15, 60), properties

    def feature(self):
        tools = [self.tool() for _ in range(self.random.randint(3, 6))]
        return Ask([self.prose(1800, 3000)], tools)

    def opened(self, feature, text=None):
        """A new conversation with that feature's prompt."""
        ask = copy.deepcopy(feature)
        ask.turns = [Turn("user", [text or self.prose(5, 120)])]
        return ask

    def extend(self, ask, role=None):
        """The model answers, and a tool or the user replies."""
        role = role or self.random.choice(["user", "tool"])
        ask.turns += [
            Turn("assistant", [self.prose(20, 300)], self.prose(30, 200)),
            Turn(role, [self.prose(500, 800)]),
        ]
        return ask

    def talk(self, ask, rounds):
        self.send(ask)
        for _ in range(rounds):
            self.send(self.extend(ask))
        return ask

    def conversation(self):
        return self.talk(self.opened(self.feature()), self.random.randint(3, 5))
