"""Shows a `Report`: as text, JSON or HTML. Only `terminal` needs rich, and only `html` needs jinja2."""
