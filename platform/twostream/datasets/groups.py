"""The recording that a clip was cut from, as the public datasets spell it in their names."""

import re

from twostream.datasets.listing import SUBSET_NAMES

_UCF = re.compile(r"v_.+_(g(\d{1,9}))_c\d+\.\w+")  # v_Biking_g08_c02.avi
_UCF11 = re.compile(r"(v_.+?_(\d\d))_\d\d\.\w+")  # v_biking_08_02.mpg
_HMDB = re.compile(r"(.+)_[fhlu]_[cn]m_np\d+_[a-z]{2}_[a-z]{3}_\d+\.\w+")


def inferred_group(path: str, label: str) -> str:
    """The class and source, such as "Biking/g08"; a clip of no known source is its own group.

    The class's folder stands for the class, so that a list with numbered labels gives the same.
    """
    if "v_" not in path and "m_np" not in path:  # This spares most names the patterns.
        return path
    *folders, name = path.split("/")
    if found := _UCF.fullmatch(name) or _UCF11.fullmatch(name) or _HMDB.fullmatch(name):
        # A recording with clips under both train/ and test/ is still one recording.
        folder = "/".join(each for each in folders if each.lower() not in SUBSET_NAMES)
        return f"{folder.removesuffix(f'/{found[1]}') or label}/{found[1]}"
    return path


def group_number(path: str) -> int | None:
    name = path.rpartition("/")[2]
    found = _UCF.fullmatch(name) or _UCF11.fullmatch(name)
    return int(found[2]) if found else None


def naming_scheme(paths: list[str]) -> str | None:
    """The public dataset whose way of naming clips all these paths follow."""
    for scheme, pattern in {"UCF50": _UCF, "UCF11": _UCF11}.items():
        if all(pattern.fullmatch(path.rpartition("/")[2]) for path in paths):
            return scheme
    return None
