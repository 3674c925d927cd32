"""`send_one_first`: one call of a fan-out writes the prefix, and the others read it."""

from otel_cache.advice.fixes import Setting
from otel_cache.advice.results import Edit
from otel_cache.advice.step import Step


def is_too_early(step: Step) -> bool:
    return "concurrent" in step.reasons


def send_one_first(setting: Setting) -> Edit:
    how = "Send one call of each fan-out first, and start the others once it has begun to answer."
    return Edit("send_one_first", setting.worded("send_one_first", how))
