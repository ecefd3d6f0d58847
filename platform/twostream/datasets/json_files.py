"""JSON lists: their value, its records as a table, and its parts checked against a schema."""

import json
from typing import Any, TypeVar
from unicodedata import normalize

from pydantic import BaseModel, ConfigDict, ValidationError

from twostream.datasets.table import Table
from twostream.datasets.text import MAX_CELLS, MAX_LIST_LINES, ListFile, over_limit
from twostream.errors import InputError


class Schema(BaseModel):
    """What is read of another program's JSON. Other keys are ignored."""

    model_config = ConfigDict(allow_inf_nan=False, str_strip_whitespace=True, defer_build=True)


_S = TypeVar("_S", bound=Schema)


def checked(schema: type[_S], value: Any, origin: str) -> _S:
    try:
        return schema.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        cause = "expected an object" if first["type"] == "model_type" else first["msg"]
        raise InputError(f"{origin}{f', at {place}' * bool(place)}: {cause}.") from None


def read_json(file: ListFile) -> Any:
    """Numbers stay text, since an id such as 1.10 is not 1.1. A `.jsonl` file gives a list."""
    whole = "".join(file.lines)
    if max(whole.count("{"), whole.count("[")) > MAX_LIST_LINES:
        raise over_limit(file.name, f"{MAX_LIST_LINES:,} records")
    if whole.count(",") > MAX_CELLS:
        raise over_limit(file.name, f"{MAX_CELLS:,} cells")
    is_lines = file.name.lower().endswith(".jsonl")
    values = []
    for number, text in file.filled_lines() if is_lines else [(1, whole)]:
        try:
            values.append(json.loads(text, parse_int=str, parse_float=str))
        except json.JSONDecodeError as error:
            raise file.error(number + error.lineno - 1, f"not valid JSON ({error.msg})") from None
        except RecursionError:
            raise file.error(number, "the JSON is nested too deeply") from None
    return values if is_lines else values[0]


def records_table(name: str, records: Any) -> Table | None:
    """Of a list of records, or of an object with a label or a record for each video."""
    if isinstance(records, dict) and len(records) == 1:  # {"videos": [...]}
        (records,) = records.values()
    if isinstance(records, dict):
        records = [
            {"path": video} | (about if isinstance(about, dict) else {"label": about})
            for video, about in records.items()
        ]
    if not isinstance(records, list) or not all(isinstance(each, dict) for each in records):
        return None
    header = list(dict.fromkeys(key for record in records for key in record))
    if len(header) * len(records) > MAX_CELLS:
        raise over_limit(name, f"{MAX_CELLS:,} cells")
    try:
        rows = [(n, [_cell(each.get(key)) for key in header]) for n, each in enumerate(records, 1)]
    except RecursionError:
        raise InputError(f"{name}: the JSON is nested too deeply.") from None
    return Table(name, header, rows)


def _cell(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ";".join(value)
    return "" if value is None else normalize("NFC", str(value)).strip()
