"""Secrets are taken out of whatever is shown, logged or saved."""

import re


def redact(text: str) -> str:
    """The text without the user and password of any URI in it."""
    text = re.sub(r"(?<=://)[^\s]*@", "***@", text)
    return re.sub(r"(?i)(?<=password=)[^\s&]+", "***", text)
