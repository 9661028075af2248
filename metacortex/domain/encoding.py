"""Text files as people save them."""

import codecs
import re

# Half of a pair, which a Python string can hold and UTF-8 cannot.
SURROGATE = re.compile("[\ud800-\udfff]")
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def sniff_encoding(head: bytes) -> str:
    """Name the encoding of a file from its first bytes, which may end inside a character."""
    for mark, name in _BOMS:
        if head.startswith(mark):
            return name
    even, odd = head[0::2].count(0), head[1::2].count(0)
    # In UTF-16 the zeros lie on one side. A stray one, or padding after a crash, does not count.
    if abs(even - odd) > max(1, len(head) // 16):
        return "utf-16-le" if odd > even else "utf-16-be"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"


def decode_text(data: bytes) -> str:
    """Decode a whole file, with every line end as a newline. Raises `UnicodeDecodeError`."""
    return data.decode(sniff_encoding(data + b"  ")).replace("\r\n", "\n").replace("\r", "\n")
