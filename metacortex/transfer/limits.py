"""Limits on what an import reads. Each is set above what people really bring."""

MIB = 1024 * 1024

# Over everything that one import unpacks. Chat exports carry their pictures, hence the room.
ARCHIVE_BYTES = 16 * 1024 * MIB
ARCHIVE_DEPTH = 3
# Text packs about tenfold. An archive past both of these was made to fill a disk.
ARCHIVE_RATIO = 200
ARCHIVE_RATIO_FROM_BYTES = 64 * MIB
FILES = 200_000

# These are read whole. JSON, JSON Lines and CSV are streamed, so only their records are limited.
TEXT_BYTES = 20 * MIB
PDF_BYTES = 200 * MIB
PDF_PAGES = 5_000
OFFICE_XML_BYTES = 100 * MIB
RECORD_CHARS = 32_000_000
FRONT_MATTER_CHARS = 20_000
# How far down a sheet its header may stand.
HEADER_ROWS = 30

# A report counts every skip, and lists this many.
LISTED_SKIPS = 10_000
