"""Names the agents, with hindsight: prompts that both stay in use are two agents, even under one name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from otel_cache.bounded import BoundedMap
from otel_cache.diagnosis.families import MOST_AGENTS_OF_A_NAME, Families, Outline
from otel_cache.diagnosis.habits import Caller


class Name(NamedTuple):
    """What a call's own process knew of who made it."""

    service: str | None
    agent: str | None


class Identity(NamedTuple):
    family: int  # of its prompt
    agent: str | None
    stays_in_use: bool
    caller: Caller | None = None  # where the call's habits were noted ahead of its batch


@dataclass(slots=True, eq=False)
class _Family:
    outline: Outline  # of its first call
    first: float
    last: float
    stays_in_use: bool = False
    agent: "_Agent | None" = None


@dataclass(slots=True, eq=False)
class _Agent:
    name: str | None
    tools: int
    owner: _Family | None = None  # None for one whose prompts are each used once


class Roster:
    def __init__(self, most_prompts: int = 100_000) -> None:
        self._prompts = Families(most_prompts)
        self._families: BoundedMap[int, _Family] = BoundedMap(most_prompts)
        self._agents: BoundedMap[object, list[_Agent]] = BoundedMap(most_prompts)

    def identify(self, calls: Sequence[tuple[float, Outline]]) -> list[Identity]:
        """For a batch of calls, each with its start and a `Name`. Names are never taken back."""
        prompts = [self._prompts.note_use(outline) for _, outline in calls]
        families, unnamed = [], dict[object, dict[_Family, None]]()
        for (time, outline), prompt in zip(calls, prompts, strict=True):
            number = self._prompts.family_of(prompt)
            family = self._families.get(number) or _Family(outline, time, time)
            self._families.put(number, family)
            family.last, family.stays_in_use = time, family.stays_in_use or prompt.stays_in_use
            if family.agent is None or (family.stays_in_use and family.agent.owner is None):
                unnamed.setdefault(outline.name, {})[family] = None
            families.append(family)
        for name, new in unnamed.items():
            assert isinstance(name, Name)
            longest = max(new, key=lambda family: family.outline.system.size)
            self._name(name, list({longest: None} | new))
        return [
            Identity(prompt.family, family.agent.name if family.agent else None, prompt.stays_in_use)
            for prompt, family in zip(prompts, families, strict=True)
        ]

    def _name(self, name: Name, families: list[_Family]) -> None:
        """The first, which has the longest prompt, gets the plain name. The rest are in order of calling."""
        agents = self._agents.keep_first(name, [])
        kinds = {family if family.stays_in_use else family.outline.tools for family in families}
        for family in families:
            family.agent = next((agent for agent in agents if _is_version(family, agent)), None)
            if family.agent is None and agents and max(len(agents) + 1, len(kinds)) > MOST_AGENTS_OF_A_NAME:
                family.agent = agents[0]
            elif family.agent is None:
                numbered = f"{name.agent or 'agent'}#{len(agents) + 1}" if agents else name.agent
                agents.append(agent := _Agent(numbered, family.outline.tools))
                family.agent = agent
            if family.stays_in_use:
                family.agent.owner = family


def _is_version(family: _Family, agent: _Agent) -> bool:
    """A prompt that is never used again is a version of one with the same tools."""
    owner = agent.owner
    if family.outline.tools != agent.tools:
        return False
    if owner is None:
        return not family.stays_in_use or family.agent is agent
    return family.stays_in_use and (owner.last < family.first or family.last < owner.first)
