"""`fix_prefix` for handoffs: a team shares one prompt, which each of its calls then pays for."""

from collections.abc import Iterator, Mapping, Sequence

from otel_cache.advice.fixes import Setting
from otel_cache.advice.results import Edit, Subject
from otel_cache.advice.step import Step


def is_handoff(step: Step) -> bool:
    return bool(step.reasons and step.change and step.change.relation == "handoff")


def own_prompts(step: Step) -> dict[Subject, float]:
    """For both agents of a handoff, the tokens of its tools and system prompt that the other lacks.

    Empty where one prompt would not help, since the two do not share a cache.
    """
    sketch, change = step.lookup.sketch, step.change
    if change is None or not {"model_changed", "account_changed", "params_changed"}.isdisjoint(step.reasons):
        return {}
    old, tokens_a_character = change.earlier.sketch, step.total / sketch.ends[-1]
    giver = step.subject._replace(agent=str(change.earlier.caller_name))
    sizes = {giver: old.ends[old.head], step.subject: sketch.ends[sketch.head]}
    return {subject: max(0, size - change.in_head) * tokens_a_character for subject, size in sizes.items()}


def teams(prompts: Mapping[Subject, Mapping[Subject, float]]) -> Iterator[dict[Subject, float]]:
    """The agents that hand over to each other, directly or not, each with the size of its own prompt."""
    found: list[dict[Subject, float]] = []
    for members in filter(None, prompts.values()):
        team = dict(members)
        for other in [other for other in found if not other.keys().isdisjoint(team)]:
            found.remove(other)
            team = {subject: max(other.get(subject, 0), team.get(subject, 0)) for subject in other | team}
        found.append(team)
    return iter(found)


def one_prompt(team: Sequence[Subject], setting: Setting) -> Edit:
    names = ", ".join(sorted(str(subject.agent) for subject in team))
    how = (
        f"Give {names} one system prompt and one set of tools, and say in the last message whose turn it is."
    )
    return Edit("fix_prefix", setting.worded("handoff", how))
