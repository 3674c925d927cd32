"""Version 2 of `otel_cache.sketch`: "2:" and this JSON. Each hash is keyed, and takes four bytes.

A field may be added if it has a default. Any other change, or one to how anything is hashed, needs a new
version, and `decoding` must go on reading the old ones.
"""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct

VERSION = 2
PICO = 10**12  # prices are whole numbers of this part of a dollar
SMALLEST_STEP = 256  # characters; finer hashes of a text stay in the process
# The rules that a reader needs. The others say how to read a request, which a sketch has been through.
RULES = (
    *("storage", "dialect", "minimum", "maximum", "lifetime", "renews", "look_back", "marks_last_input"),
    *("slack", "interval", "held_back", "drops_reasoning", "is_assumed"),
)

Count = Annotated[int, Meta(ge=0, lt=2**32)]


class Text(Struct, omit_defaults=True):
    block: Count
    length: Count
    step: Annotated[int, Meta(ge=SMALLEST_STEP)]
    hashes: bytes  # without times and ids; of its beginnings; of its endings; of its times and ids; its edges
    volatiles: list[tuple[Count, Count, bool]] = []  # start, end, and whether it is a time


class Part(Struct, omit_defaults=True):
    """The chosen blocks of the head or of the messages. Each stands for those left out before it too."""

    kinds: str = ""
    sizes: list[Count] = []
    chain: bytes = b""
    contents: bytes = b""
    gaps: list[Count] = []  # those before which others were left out
    steps: list[Count] = []  # what each adds to a look-back, unless that is 1 for all
    sentences: bytes = b""
    texts: list[Text] = []


class Head(Part, omit_defaults=True):
    tools: Count = 0  # how many of the blocks are tools
    paths: list[list[str | Count]] = []  # [["tools", 0, 4], ["system"]] is tools[0], tools[4] and system
    tool_sets: bytes = b""  # of their names, and of their contents
    volatile_tools: list[tuple[Count, bytes]] = []


class Messages(Part, omit_defaults=True):
    path: str = "messages"
    owners: list[Count] = []  # each block's message, as the increase over the block before


class StoredSketch(Struct, omit_defaults=True):
    process: int
    sequence: int
    rules: dict[str, Any]
    keys: bytes  # of the host, the account, the model and each of `params`
    head: Raw  # a `Head`, which is written and read once for all the calls that have it
    messages: Messages
    prices: tuple[int, int, int, int] | None = None
    params: list[tuple[str, Annotated[int, Meta(ge=0, le=2)]]] = []
    markers: list[tuple[Count, float | None, bool]] = []
    lifetime: float | None = None
    last_opaque: Count = 0
    first_image: Count = 0
    history_on_server: bool = False
    needs_output: bool = False
    cleared_tokens: Count = 0
    upstream: bytes = b""
