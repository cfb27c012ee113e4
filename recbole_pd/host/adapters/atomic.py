"""A RecBole dataset that loads atomic files quickly, and without RecBole's misreads."""

from dataclasses import replace
from functools import partial
from logging import getLogger
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from recbole.data.dataset import Dataset
from recbole.utils import FeatureSource, FeatureType

from recbole_pd.errors import InputError
from recbole_pd.io.reading import Reading, epoch_span, without_blanks
from recbole_pd.io.sources import Source, read_table
from recbole_pd.io.table import RawTable, as_numbers
from recbole_pd.io.times import read_times

EXACT_TIME = "exact_time"
"""A float64 copy of the time column. RecBole's steps never see it, so loading it cannot change their split."""

FIELD = "field "  # Starts the role of a column that RecBole loads.
BLANK_TO_PANDAS = [
    *("#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"),
    *("<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"),
]


class AtomicDataset(Dataset):
    """With the config's `strict_reading` unset, the rows and ids are exactly those of RecBole's `Dataset`.

    With it set, ids such as NA stay ids, and rows without a user, item or time are left out. `reading` counts them.
    """

    inter_feat: Any
    reading: Reading

    def __init__(self, config: Any) -> None:
        self.notes: list[str] = []
        self.reading = Reading(config["dataset"], 0, {})
        try:
            super().__init__(config)
        except ValueError as error:  # RecBole's way to refuse a setting.
            raise InputError(str(error)) from None
        self.reading.announce()

    def note(self, message: str) -> None:
        """Say something of the split, and keep it for reports."""
        self.notes = [*self.notes, message]
        getLogger("recbole_pd").info(message)

    @property
    def timed(self) -> bool:
        return EXACT_TIME in self.inter_feat

    @property
    def labelled(self) -> bool:
        return self.label_field in self.inter_feat

    def _download(self) -> None:
        raise missing_dataset(self.config)

    def _load_inter_feat(self, token: str, dataset_path: str) -> None:
        for name in [f"{token}.{part}" for part in self.benchmark_filename_list or []] or [token]:
            if not (path := Path(dataset_path, f"{name}.inter")).is_file():
                raise InputError(f"dataset is {token!r}, but {path} does not exist. Check data_path and the name.")
        super()._load_inter_feat(token, dataset_path)

    def _load_feat(self, filepath: Any, source: Any) -> pd.DataFrame | None:
        if self._get_load_and_unload_col(source)[0] == set():
            return None
        try:
            return self._read_feat(filepath, source)
        except InputError as refusal:
            if self.config["strict_reading"]:
                raise
            # Here the rows must be RecBole's own, whatever its reader makes of the file.
            try:
                layout = {"sep": self.config["field_separator"], "encoding": self.config["encoding"]}
                cells = pd.read_csv(filepath, usecols=lambda name: True, dtype=str, engine="python", **layout)
            except ValueError:
                raise refusal from None
            frame = self._read_feat(cells, source)
            getLogger("recbole_pd").warning(f"{refusal} It was read as RecBole reads it.")
            return frame

    def _read_feat(self, file: Source, source: Any) -> pd.DataFrame | None:
        table = read_table(file, partial(self._choose, source), self.config["encoding"], self.config["field_separator"])
        kinds = _parse_header(table.header)
        fields = [role.removeprefix(FIELD) for role in table.columns if role.startswith(FIELD)]
        if not fields:
            return None
        frame = pd.DataFrame({field: self._parse(table, field, kinds[field], source) for field in fields})
        if source != FeatureSource.INTERACTION:
            return frame
        if "time" in table.columns and np.isfinite(times := self._exact_times(table)).any():
            frame[EXACT_TIME] = np.where(np.isfinite(times), times, np.nan)
        roles = {self.uid_field: "user", self.iid_field: "item", EXACT_TIME: "time", self.label_field: "label"}
        columns = {role: self.time_field if role == "time" else key for key, role in roles.items() if key in frame}
        self.reading = replace(
            self.reading, rows=self.reading.rows + len(frame), columns=self.reading.columns | columns
        )
        if table.uneven_rows:
            self.reading = self.reading.noting(f"Padded or cut to the header's width: {table.uneven_rows:,} rows.")
        return self._without_blanks(frame, roles) if self.config["strict_reading"] else frame

    def _choose(self, source: Any, header: list[str]) -> dict[str, int]:
        """The columns that `load_col` asks for. Of interactions, also the ids, the time and any numeric label."""
        load, unload = self._get_load_and_unload_col(source)
        kinds = _parse_header(header)
        wanted = set(kinds if load is None else load)
        time = {}
        if source == FeatureSource.INTERACTION:
            for field in filter(None, (self.uid_field, self.iid_field)):
                if field not in kinds:
                    raise InputError(
                        f"there is no column {field}, only {', '.join(kinds)}. Set USER_ID_FIELD and ITEM_ID_FIELD."
                    )
            wanted |= {self.uid_field, self.iid_field}
            wanted |= {self.label_field} if kinds.get(self.label_field) == FeatureType.FLOAT else set()
            time = {"time": list(kinds).index(self.time_field)} if self.time_field in kinds else {}
        return {FIELD + field: n for n, field in enumerate(kinds) if field in wanted - set(unload or ())} | time

    def _exact_times(self, table: RawTable) -> NDArray:
        """Numbers as they are, and dates as seconds. Times that cannot be read stop only a run that splits by them."""
        numbers, unread = as_numbers(table.columns["time"])
        try:
            return read_times(table).seconds if unread.any() else numbers
        except InputError as error:
            advice = "Convert the file with `recbole-pd prepare`, which takes that option."
            if self.config["time_split"]:
                raise InputError(f"{error} {advice}") from None
            getLogger("recbole_pd").warning(f"The times are not used. {error} {advice}")
            return np.full(len(table), np.nan)

    def _declare(self, field: str, kind: FeatureType, source: Any) -> None:
        if source == "link":  # Its columns are those of other files.
            return
        self.set_field_property(field, kind, source, 1)
        if "float" in kind.value:
            self.field2bucketnum[field] = 2

    def _parse(self, table: RawTable, field: str, kind: FeatureType, source: Any) -> Any:
        self._declare(field, kind, source)
        if kind == FeatureType.FLOAT:
            return table.numbers(FIELD + field)
        text = pd.Series(table.text(FIELD + field), dtype=object)  # From pandas' own text, RecBole would copy each id.
        if not self.config["strict_reading"]:
            text[text.isin(BLANK_TO_PANDAS)] = None
        if kind == FeatureType.TOKEN:
            return text
        limit = (self.config["seq_len"] or {}).get(field)
        element = str if kind == FeatureType.TOKEN_SEQ else float
        cells = ((cell or "").split(self.config["seq_separator"]) for cell in text)
        sequences = [np.array([element(part) for part in cell if part])[:limit] for cell in cells]
        self.field2seqlen[field] = max(map(len, sequences), default=0)
        return sequences

    def _without_blanks(self, frame: pd.DataFrame, roles: dict[str, str]) -> pd.DataFrame:
        frame, blanks = without_blanks(frame, roles)
        self.reading = self.reading.leaving_out(blanks)
        return frame

    def _remap_ID_all(self) -> None:
        self._times = self.inter_feat.pop(EXACT_TIME).to_numpy() if self.timed else None
        if self._times is not None and not self.reading.span and np.isfinite(self._times).any():
            self.reading = replace(self.reading, span=epoch_span(self._times))
        if self._times is not None and (blank := np.isnan(self._times)).any():
            # Only RecBole's own entry points keep such rows. They need a stage, and RecBole gives them the mean time.
            self.reading = self.reading.noting(f"Given the mean time, as they have none: {blank.sum():,} rows.")
            self._times = np.where(blank, 0 if blank.all() else np.nanmean(self._times), self._times)
        super()._remap_ID_all()

    def _change_feat_format(self) -> None:
        if not isinstance(self.inter_feat, pd.DataFrame):
            return
        super()._change_feat_format()
        if self._times is not None:
            self.inter_feat[EXACT_TIME] = torch.tensor(self._times)
            self._times = None
            if hasattr(self, "data_augmentation"):  # Sequential datasets look up the type of every column.
                self.set_field_property(EXACT_TIME, FeatureType.FLOAT, FeatureSource.INTERACTION, 1)


def missing_dataset(config: Any) -> InputError:
    return InputError(
        f"dataset is {config['dataset']!r}, but the folder {config['data_path']} does not exist. Set data_path to the "
        "folder that holds it, or make it from a log with `recbole-pd prepare`."
    )


def _parse_header(header: list[str]) -> dict[str, FeatureType]:
    try:
        typed = {field: FeatureType(kind) for field, kind in (cell.split(":") for cell in header)}
    except ValueError:
        typed = {}
    if not typed or len(typed) < len(header):
        raise InputError(
            f"the header should name each column once, as name:type (user_id:token, timestamp:float), got {header}. "
            "Check field_separator, or convert the file with `recbole-pd prepare`."
        )
    return typed
