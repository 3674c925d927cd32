"""Tells which system prompts are versions of one agent's.

Different names prove different agents. Under one name, two prompts are of one family if they are nearly the
same, or if they have the same tools and a long text in common and neither of them stays in use. So are
those of a long run, with the same tools or else the same first message, in which none is used again.
"""

import itertools
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from otel_cache.bounded import BoundedMap
from otel_cache.sketch.samples import Sample, size_in_both
from otel_cache.sketch.sketch import Sketch
from otel_cache.sketch.texts import NEARLY_ALL, TextDigest, coarse, compare_texts

SMALLEST_CONSTANT = 2048  # characters; less than this is boilerplate that unrelated prompts share
MOST = 2 / 3  # of a text or a list
MOST_AGENTS_OF_A_NAME = 12  # more prompts than this under one name are those of tenants or users
_LONGEST_EDIT = 256  # characters; an edit spoils its whole sentence, which weighs much in a short text
_CLUES = 12  # of a prompt's edges and sentences


class Outline(NamedTuple):
    """All that it takes to say whose prompt a request has."""

    name: Hashable  # of whoever sent it
    prompt: int  # a hash of the system prompt without times and ids, or else of the tools
    tools: int
    system: Sample
    text: TextDigest | None  # the longest of its system prompt, for one that has too few sentences to go by
    conversation: int

    @classmethod
    def of(cls, name: Hashable, sketch: Sketch) -> "Outline":
        texts, system = sketch.texts, range(sketch.tool_count, sketch.head)
        prompt = sum([texts[n].masked if n in texts else sketch.contents[n] for n in system])
        longest = max([texts[n] for n in system if n in texts], key=lambda text: text.length, default=None)
        tools = sketch.tool_names
        return cls(name, prompt or tools, tools, sketch.system_sample, longest, sketch.conversation)


@dataclass(slots=True, eq=False)
class Prompt:
    first: Outline
    family: int = 0  # until it has been placed
    stays_in_use: bool = False  # another conversation has had it, or one has come back to it


def are_alike(shared: int, longer: int) -> bool:
    """Whether two texts are the same but for small edits, by what they share and the size of the longer."""
    return shared >= NEARLY_ALL * longer or shared >= max(MOST * longer, longer - _LONGEST_EDIT)


class Families:
    def __init__(self, most_prompts: int) -> None:
        self._prompts: BoundedMap[int, Prompt] = BoundedMap(most_prompts)
        self._by_clue: BoundedMap[int, Prompt] = BoundedMap(4 * most_prompts)
        self._latest: BoundedMap[int, Prompt] = BoundedMap(most_prompts)  # of each conversation
        self._runs: BoundedMap[int, deque[Prompt]] = BoundedMap(most_prompts // MOST_AGENTS_OF_A_NAME)
        self._numbers = itertools.count(1)

    def note_use(self, outline: Outline) -> Prompt:
        """For hindsight, note the uses of many calls before asking for the family of any."""
        key, conversation = hash(outline[:2]), hash((outline.name, outline.conversation))
        if (prompt := self._prompts.get(key)) is None:
            prompt = Prompt(outline._replace(text=outline.text and coarse(outline.text)))
        elif not prompt.stays_in_use:
            is_elsewhere = outline.conversation != prompt.first.conversation
            prompt.stays_in_use = is_elsewhere or self._latest.get(conversation, prompt) is not prompt
        self._prompts.put(key, prompt)
        self._latest.put(conversation, prompt)
        return prompt

    def family_of(self, prompt: Prompt) -> int:
        if not prompt.family:
            outline = prompt.first
            edges = outline.text.edges if outline.text else ()
            clues = [hash((outline.name, clue)) for clue in (*edges, *outline.system.sentences)]
            kin = dict.fromkeys(filter(None, map(self._by_clue.get, clues)))
            closest = max(kin, key=lambda other: _closeness(prompt, other), default=None)
            is_kin = closest and _closeness(prompt, closest)
            prompt.family = closest.family if closest and is_kin else self._family_in_run(prompt)
            for clue in clues[:_CLUES]:
                self._by_clue.put(clue, prompt)
        return prompt.family

    def _family_in_run(self, prompt: Prompt) -> int:
        key = hash((prompt.first.name, prompt.first.tools or prompt.first.conversation))
        run = self._runs.keep_first(key, deque(maxlen=MOST_AGENTS_OF_A_NAME))
        is_passing = len(run) == run.maxlen and not any(each.stays_in_use for each in (prompt, *run))
        family = run[-1].family if is_passing else next(self._numbers)
        run.append(prompt)
        return family


def _closeness(prompt: Prompt, other: Prompt) -> int:
    """0 where they are of two families."""
    ours, theirs = prompt.first, other.first
    shared = size_in_both(ours.system, theirs.system)
    if ours.text and theirs.text:
        shared = max(shared, compare_texts(theirs.text, ours.text).shared)
    is_template = shared >= SMALLEST_CONSTANT and ours.tools == theirs.tools
    is_passing = not (prompt.stays_in_use or other.stays_in_use)
    is_alike = are_alike(shared, max(ours.system.size, theirs.system.size))
    return shared if is_alike or (is_template and is_passing) else 0
