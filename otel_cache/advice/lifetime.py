"""`ttl_1h` and its like: another of the lifetimes that the provider offers."""

from otel_cache.advice.fixes import Setting
from otel_cache.advice.results import Edit
from otel_cache.advice.step import lifetimes_on_offer
from otel_cache.catalog.dialects import DIALECTS


def other_lifetimes(dialect: str, in_use: set[float]) -> list[float]:
    offered = list(lifetimes_on_offer(dialect))
    return [lifetime for lifetime in offered if (in_use or set(offered[:1])) != {lifetime}]


def ask_for(seconds: float, setting: Setting) -> Edit:
    offered, dialect = lifetimes_on_offer(setting.dialect), DIALECTS[setting.dialect]
    option, everywhere = dialect.lifetime_option, ", on every marker" * dialect.marks_tools
    if seconds == max(offered):
        how = setting._replace(lifetime=seconds).worded("lifetime", f"Ask for {option}{everywhere}.")
    else:
        how = f"Leave out {option}{everywhere}."
    return Edit(f"ttl_{offered[seconds]}", how, ttl=offered[seconds])
