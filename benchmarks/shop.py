"""Repeat purchases and baskets on the Online Retail export, against counts that get their best settings in hindsight.

python benchmarks/shop.py online-retail.csv.gz
"""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean

import click
import numpy as np
import pandas as pd
import scipy.sparse

import recbole_pd

DATES = ("2011-09-10", "2011-10-10", "2011-11-10")
HALF_LIVES = (30, 60, 120, 240, 1e6)  # In days.
GIVEN = {"one item": 1, "three items": 3, "half the invoice": 10_000}
K = 20


def read(path: Path) -> pd.DataFrame:
    names = {"CustomerID": "user_id", "StockCode": "item_id", "InvoiceDate": "time", "InvoiceNo": "invoice"}
    log = pd.read_csv(path, dtype=dict.fromkeys(names, str)).query("Quantity > 0").rename(columns=names)
    log = log[list(names.values())].dropna().drop_duplicates()
    return log.assign(time=pd.to_datetime(log.time))


def recall(wanted: pd.Series, lists: pd.DataFrame) -> float:
    found = lists.groupby("user_id").item_id.agg(set)
    return float(np.mean([len(items & found[user]) / len(items) for user, items in wanted.items()]))


def buy_again(past: pd.DataFrame, users: pd.Index, half_life: float) -> pd.DataFrame:
    """Each user's own items by decayed count, then the latest month's bestsellers."""
    age = (past.time.max() - past.time) / pd.Timedelta(days=1)
    own = np.exp2(-age / half_life).groupby([past.user_id, past.item_id]).sum().sort_values(ascending=False)
    filler = pd.MultiIndex.from_product([users, past.item_id[age < 30].value_counts().index[: 2 * K]])
    both = own.index.append(filler).unique().to_frame(index=False, name=["user_id", "item_id"])
    return both.groupby("user_id").head(K)


def repeats(past: pd.DataFrame, month: pd.DataFrame, seed: int) -> dict[str, float]:
    """All purchases of known customers."""
    wanted = month[month.user_id.isin(past.user_id)].groupby("user_id").item_id.agg(set)
    model = recbole_pd.fit(past, repeatable=True, seed=seed)
    return {
        "repeats: PDAPlus": recall(wanted, model.recommend(wanted.index, K)),
        "repeats: buy it again": max(recall(wanted, buy_again(past, wanted.index, days)) for days in HALF_LIVES),
    }


def co_purchases(past: pd.DataFrame) -> Iterator[Callable[[np.ndarray], pd.Index]]:
    """Lists by how often items shared an invoice: as counts, as conditional shares and as cosines, decayed or not."""
    past = past.drop_duplicates(["invoice", "item_id"])
    (invoice, _), (item, ids) = pd.factorize(past.invoice), pd.factorize(past.item_id)
    for days in (30, 120, 1e6):
        weight = np.exp2(-(past.time.max() - past.time) / pd.Timedelta(days=2) / days)
        table = scipy.sparse.csr_array((weight, (invoice, item)))
        together = (table.T @ table).toarray()
        alone = together.diagonal() + 1e-3
        for scores in (together, together / alone[:, None], together / np.sqrt(np.outer(alone, alone))):

            def top(basket: np.ndarray, scores: np.ndarray = scores) -> pd.Index:
                total = scores[own := ids.get_indexer(basket)].sum(axis=0)
                total[own] = -1
                return ids[np.argpartition(-total, K)[:K]]

            yield top


def baskets(past: pd.DataFrame, month: pd.DataFrame, seed: int) -> dict[str, float]:
    """Some of an invoice's items are given, and the rest are to be found. Only items with an earlier row count."""
    model, random = recbole_pd.fit(past, seed=seed), np.random.default_rng(0)
    invoices = month[month.item_id.isin(model.items)].groupby("invoice").item_id.unique()
    invoices = [random.permutation(items) for items in invoices if len(items) > 1]

    def recalls(top: Callable) -> list[float]:
        cases = [[np.split(items, [min(size, len(items) // 2)]) for items in invoices] for size in GIVEN.values()]
        return [fmean(len({*rest} & {*top(given)}) / len(rest) for given, rest in each) for each in cases]

    ours = np.array(recalls(lambda given: model.recommend_for(given, K).item_id))
    counted = np.array([recalls(top) for top in co_purchases(past)])
    ways = {"PDAPlus": ours, "co-purchase counts": counted[::3].max(axis=0), "the best scaling": counted.max(axis=0)}
    return {f"{given}: {way}": values[n] for n, given in enumerate(GIVEN) for way, values in ways.items()}


@click.command(help=__doc__)
@click.argument("export", type=Path)
@click.option("--seed", default=1)
def main(export: Path, seed: int) -> None:
    logging.disable(logging.WARNING)
    log, results = read(export), {}
    for date in map(pd.Timestamp, DATES):
        past, month = log[log.time < date], log[log.time.between(date, date + pd.Timedelta(days=30), "left")]
        results[date.date()] = repeats(past, month, seed) | baskets(past, month, seed)
    print(pd.DataFrame(results).round(3).to_string())


if __name__ == "__main__":
    main()
