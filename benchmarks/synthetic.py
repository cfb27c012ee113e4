"""Synthetic logs for timing: skewed users and items, taste groups, and popularity that drifts."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

TASTES = 50


def write_log(folder: Path, rows: int, users: int, items: int, seed: int = 0) -> Path:
    """Write `folder` as a RecBole dataset of exactly `rows` distinct pairs, unless it is there. Returns its file."""
    path = folder / f"{folder.name}.inter"
    if path.exists():
        return path
    random = np.random.default_rng(seed)
    drawn = int(1.4 * rows)
    activity, appeal = random.lognormal(0, 0.7, users), 1 / (np.arange(items // TASTES) + 1) ** 0.7
    user = random.choice(users, drawn, p=activity / activity.sum())
    time = random.random(drawn)
    taste = np.where(random.random(drawn) < 0.5, user % TASTES, random.integers(TASTES, size=drawn))
    rank = (random.choice(len(appeal), drawn, p=appeal / appeal.sum()) + (time * 5).astype(int)) % len(appeal)
    item = rank * TASTES + taste
    kept = np.sort(np.unique(user * items + item, return_index=True)[1])[:rows]
    table = pa.table(
        [user[kept], item[kept], (1.6e9 + time[kept] * 3e7).astype(np.int64)], names=["user", "item", "time"]
    )
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(b"user_id:token\titem_id:token\ttimestamp:float\n")
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False, delimiter="\t"))
    return path
