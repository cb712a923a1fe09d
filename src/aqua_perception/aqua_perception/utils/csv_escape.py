"""Protection against formula injection in CSV files."""

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def escape_csv_text(text: str) -> str:
    """Return `text` with a leading apostrophe if a spreadsheet would evaluate it as a formula."""
    if text.lstrip().startswith(_FORMULA_PREFIXES):
        return f"'{text}"
    return text
