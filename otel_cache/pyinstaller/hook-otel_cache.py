"""What a frozen program needs, and no import statement shows."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

# genai-prices reads its own version as it loads. Our files are the report's templates.
datas = copy_metadata("genai-prices") + collect_data_files("otel_cache")
# `export="otlp"` chooses its exporters at run time.
hiddenimports = collect_submodules("opentelemetry.exporter.otlp.proto", on_error="ignore")
