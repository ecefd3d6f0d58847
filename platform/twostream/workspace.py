"""Where things go when the recipe does not say."""

from twostream.storage import Location, locate


def workspace() -> Location:
    return locate("twostream-work")
