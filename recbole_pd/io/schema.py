"""The keys under which a dataclass is stored, which stay the same when its fields are renamed."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any


class RecordSchema[Record]:
    """Converts between a dataclass and a mapping of stored keys.

    Each of `keys` is also the name of its field. `renamed_keys` maps any other stored key to its field.
    """

    def __init__(self, record_type: type[Record], *keys: str, **renamed_keys: str) -> None:
        self.record_type = record_type
        self.field_names = {key: key for key in keys} | renamed_keys
        if mismatched := set(self.field_names.values()) ^ {field.name for field in fields(record_type)}:  # type: ignore[arg-type]
            raise TypeError(f"The schema of {record_type.__name__} does not match its fields: {sorted(mismatched)}")

    def serialize(self, record: Record) -> dict[str, Any]:
        return {key: getattr(record, name) for key, name in self.field_names.items()}

    def deserialize(self, values: Mapping[str, Any]) -> Record:
        """A missing key leaves its field at the default. Keys outside the schema are ignored."""
        return self.record_type(**{name: values[key] for key, name in self.field_names.items() if key in values})
