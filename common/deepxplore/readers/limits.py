"""Sizes beyond which a file is refused before anything large is allocated."""

MAX_IMAGE_PIXELS = 100_000_000
MAX_PHOTO_PIXELS = 50_000_000
"""For detectors, which get each photograph whole."""
MAX_TABLE_COLUMNS = 100_000
MAX_TABLE_BYTES = 2**30
MAX_EXPANDED_BYTES = 64 * 2**30
"""Of one archive or compressed file."""
MAX_EXPANSION = 1_000
"""Expanded size over stored size, for an archive member of more than `SMALL_MEMBER_BYTES`."""
SMALL_MEMBER_BYTES = 256 * 2**20
MAX_TABLE_CELLS = 2**28
MAX_WORKBOOK_BYTES = 100 * 2**20
MAX_TEXT_CHARACTERS = 100_000
