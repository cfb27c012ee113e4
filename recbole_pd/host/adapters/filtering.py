"""RecBole's filters, made quick, and counting what each leaves out."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_pd.data.splits import first_of_each_pair
from recbole_pd.errors import InputError
from recbole_pd.host.adapters.atomic import EXACT_TIME, AtomicDataset
from recbole_pd.io.logs import REPEATS
from recbole_pd.settings import has_our_split


class FilteredDataset(AtomicDataset):
    def _data_filtering(self) -> None:
        """RecBole's steps in its order, counting what each leaves out."""
        self._filter_nan_user_or_item()
        for reason, step in self._filters():
            before = len(self.inter_feat)
            step()
            self.reading = self.reading.leaving_out({reason: before - len(self.inter_feat)})
        self._reset_index()

    def _filters(self) -> list[tuple[str, Callable[[], None]]]:
        return [
            ("by rm_dup_inter", self._remove_duplication),
            ("by val_interval", self._filter_by_field_value),
            ("whose user or item has no features", self._filter_inter_by_user_or_item),
            (REPEATS, self._drop_repeats),
            ("by user_inter_num_interval or item_inter_num_interval", self._filter_by_inter_num),
        ]

    def _filter_nan_user_or_item(self) -> None:
        # RecBole drops by position, and so drops the wrong row once another has gone.
        if not self.config["strict_reading"]:
            self.inter_feat = self._without_blanks(self.inter_feat, {self.uid_field: "user", self.iid_field: "item"})
        if self.user_feat is not None or self.item_feat is not None:
            super()._filter_nan_user_or_item()

    def _count_limits(self) -> dict[str, list]:
        """The intervals in which the row counts of users and items must lie, where they rule out any."""
        keys = {self.uid_field: "user_inter_num_interval", self.iid_field: "item_inter_num_interval"}
        limits = {field: self._parse_intervals_str(self.config[key]) for field, key in keys.items() if field}
        return {field: limit for field, limit in limits.items() if limit not in (None, [("[", 0, np.inf, ")")])}

    def _filter_by_inter_num(self) -> None:
        if not (limits := self._count_limits()):
            return
        if self.user_feat is not None or self.item_feat is not None:
            super()._filter_by_inter_num()
            return
        codes = [pd.factorize(self.inter_feat[field])[0] for field in limits]
        kept = np.arange(len(self.inter_feat))
        while True:
            passes = [
                self._within_intervals(np.bincount(code), interval)[code]
                for code, interval in zip(codes, limits.values(), strict=True)
            ]
            if (legal := np.logical_and.reduce(passes)).all():
                break
            kept, codes = kept[legal], [code[legal] for code in codes]
        self.inter_feat = self.inter_feat.take(kept)

    @property
    def orders_rows(self) -> bool:
        """Whether the rows are ours to order, because none of RecBole's splits will be made from them."""
        return has_our_split(self.config)

    @property
    def keeps_repeats(self) -> bool:
        """Repeated pairs all count under `repeatable`, and as impressions in a labelled log."""
        return bool(self.config["repeatable"] or self.config["threshold"] or self.labelled)

    def _drop_repeats(self) -> None:
        """Keep the earliest row of each pair. The others stay in their order."""
        # A time split leaves this until its stages are cut, so that the test rows' items cannot move the cuts. But a
        # filter on counts sees the whole log in any case, and must not count repeats.
        wanted = self._count_limits() if self.config["time_split"] else self.config["strict_split"]
        if not wanted or self.keeps_repeats or not self.uid_field:
            return
        user, item = self._pair_codes()
        if (first := first_of_each_pair(user, item)).all():
            return
        if self.timed:
            order = np.argsort(self.inter_feat[EXACT_TIME].to_numpy(), kind="stable")
            first[order] = first_of_each_pair(user[order], item[order])
        self.inter_feat = self.inter_feat[first]

    def _pair_codes(self) -> tuple[NDArray, NDArray]:
        """A number for each row's user, and one for its item."""
        return pd.factorize(self.inter_feat[self.uid_field])[0], pd.factorize(self.inter_feat[self.iid_field])[0]

    def _remove_duplication(self) -> None:
        if not self.orders_rows:
            super()._remove_duplication()
            return
        # Ids are numbered by first appearance. In this order they, and so all results, ignore the file's order.
        keys = [_ranks(self.inter_feat[field]) for field in (self.uid_field, self.iid_field)]
        ties = (keys[0] * (keys[1].max(initial=0) + 1) + keys[1]) * 2
        if self.labelled:
            ties += self.inter_feat[self.label_field].to_numpy() == 1
        self.inter_feat = self.inter_feat.take(_order_by(self.inter_feat.get(EXACT_TIME), ties))
        if keep := self.config["rm_dup_inter"]:
            self.inter_feat = self.inter_feat.drop_duplicates([self.uid_field, self.iid_field], keep=keep)

    def _reset_index(self) -> None:
        if self.inter_feat.empty:
            raise InputError(
                f"No rows of {self.dataset_name} are left. Check the file, and loosen user_inter_num_interval, "
                "item_inter_num_interval or val_interval."
            )
        super()._reset_index()


def _ranks(ids: pd.Series) -> NDArray:
    """Each id's place among the distinct ids, in sorted order. Arrow sorts text several times as fast as pandas."""
    codes, distinct = pd.factorize(ids)
    return pc.rank(pa.array(distinct.to_numpy(), pa.large_string())).to_numpy().astype(np.int64)[codes]


def _order_by(times: pd.Series | None, ties: NDArray) -> NDArray:
    order = np.argsort(ties)
    return order if times is None else order[np.argsort(times.to_numpy()[order], kind="stable")]
