"""`fix_prefix`: the agent stops changing what it has sent before."""

from collections.abc import Sequence

from otel_cache.advice import fixes
from otel_cache.advice.fixes import Setting
from otel_cache.advice.results import Edit
from otel_cache.advice.step import Step
from otel_cache.records.miss import PREFIX_CHANGES, Miss

_MOST_PLACES = 3


def changed_in(step: Step) -> Miss | None:
    """The first of its reasons that is a change of the prefix, with nothing of the single call."""
    miss = step.miss
    if miss and step.reasons and miss.reason in PREFIX_CHANGES:
        return Miss(miss.reason, miss.location, hint=miss.hint)
    return next((Miss(reason) for reason in step.reasons if reason in PREFIX_CHANGES), None)


def fix_prefix(changes: Sequence[Miss], setting: Setting) -> Edit:
    """`changes` has the costliest first. One fault may show at several places, and that one is named."""
    causes_by_fix: dict[str, str] = {}
    for miss in changes[:_MOST_PLACES]:
        fix = fixes.usual_fix(
            miss._replace(dialect=setting.dialect, lifetime=setting.lifetime), setting.framework
        )
        if (cause := fixes.describe(Miss(miss.reason, miss.location))) not in causes_by_fix.values():
            causes_by_fix.setdefault(fix, cause)
    how = " ".join(f"For {cause}: {fix}" for fix, cause in causes_by_fix.items())
    return Edit(
        "fix_prefix",
        how,
        tuple(dict.fromkeys(miss.location for miss in changes[:_MOST_PLACES] if miss.location)),
    )
