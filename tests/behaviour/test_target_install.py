"""`pip install --target` puts the libraries, and otel_cache, in the application's own folder."""

import shutil

from testbed.programs import ROOT, run_python

LIBRARY = """
from testbed import answers, clients
from testbed.server import Server

def ask():
    client = clients.openai(Server(answers.as_json(answers.chat())))
    client.chat.completions.create(model=answers.GPT, messages=clients.HI)
"""
PROGRAM = """
import sys
sys.path.insert(0, sys.argv[1])
import otel_cache, handler

with otel_cache.capture() as calls:
    handler.handle()
print(calls[0].agent)
"""


def test_a_library_beside_the_application_is_not_its_code(tmp_path):
    shutil.copytree(ROOT / "otel_cache", tmp_path / "otel_cache")
    for name, text in {
        "helper/__init__.py": LIBRARY,
        "helper-1.0.dist-info/RECORD": "helper/__init__.py,,\n",
        "handler.py": "import helper\n\ndef handle():\n    helper.ask()\n",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert run_python(PROGRAM, tmp_path).stdout.split() == ["handler.handle"]
