"""Text that is not clean Unicode: a stray byte in UTF-8, or an older system's code page."""

import codecs
import re

from metacortex.domain.encoding import sniff_encoding

WESTERN = "cp1252"

_LENIENT = "metacortex-windows"
_NOT_ASCII = re.compile(rb"[\x80-\xff]+")


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    """A file can be plain ASCII for megabytes before its first Windows-1252 byte."""
    if not isinstance(error, UnicodeDecodeError):
        raise error
    byte = error.object[error.start : error.start + 1]
    return byte.decode(WESTERN, "ignore") or byte.decode("latin-1"), error.start + 1


codecs.register_error(_LENIENT, _as_windows)


def codec_for(head: bytes, code_page: str | None) -> tuple[str, str]:
    """The encoding and the error handler for a file that starts so. Unicode needs no naming."""
    encoding = sniff_encoding(head)
    if encoding == WESTERN and _is_mostly_utf8(head):
        encoding = "utf-8"
    if code_page and (encoding == WESTERN or (encoding == "utf-8" and head.isascii())):
        return code_page, "strict"
    return encoding, "strict" if encoding.startswith(("utf-16", "utf-32")) else _LENIENT


def is_other_script(head: bytes) -> bool:
    """Western text has an accent here and there. Other scripts have whole words past ASCII."""
    runs = _NOT_ASCII.findall(head)
    in_words = sum(len(run) for run in runs if len(run) > 3 and len(set(run)) > 2)
    return 2 * in_words > sum(map(len, runs))


def _is_mostly_utf8(head: bytes) -> bool:
    text = head.decode(errors="replace")
    broken = text.count("\N{REPLACEMENT CHARACTER}")
    return sum(not each.isascii() for each in text) - broken > broken
