"""Spellings of a person_id. Case, surrounding whitespace and the Unicode normal form make no difference."""

from unicodedata import normalize


def normalize_person_id(person_id: str) -> str:
    """Return a value that is equal for two person_ids exactly if they name the same person."""
    return normalize("NFC", normalize("NFD", person_id.strip()).casefold())


def list_normal_forms(person_id: str) -> set[str]:
    """For a search of records, which hold a person_id as it was listed."""
    return {person_id, normalize("NFC", person_id), normalize("NFD", person_id)}
