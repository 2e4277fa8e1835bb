"""Other libraries' models as forests. None of those libraries is imported here."""
