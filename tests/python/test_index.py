from specloom.python.index import entries_in, most_relevant


def test_the_index_offers_what_is_relevant_within_its_room():
    text = 'def strip_accents(\n    text: str,\n) -> str:\n    """Remove accents."""\n\nclass Parser(Base):\n    pass\n\ndef send_mail(to): ...\n'
    entries = list(entries_in(text))
    assert [each.name for each in entries] == ["strip_accents", "Parser", "send_mail"]
    assert [each.outline for each in most_relevant(entries, "a slug without accents", 200)] == [
        "def strip_accents( text: str, ) -> str: ...  # Remove accents."
    ]
    assert most_relevant(entries, "a slug without accents", 20) == []
