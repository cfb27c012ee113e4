"""Time a long series of daily updates on a synthetic news site, whose items are all new each day.

python benchmarks/daily_updates.py
"""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import click
import numpy as np
import pandas as pd

import recbole_pd

USER_COUNT, DAILY_ITEM_COUNT = 2000, 10_000
SMOOTHING_DAY_COUNT = 5


def generate_day(day: int, row_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(day)
    return pd.DataFrame(
        {
            "user_id": rng.integers(USER_COUNT, size=row_count),
            "item_id": day * DAILY_ITEM_COUNT + rng.integers(DAILY_ITEM_COUNT, size=row_count),
            "timestamp": pd.Timestamp("2024-01-01") + pd.to_timedelta(day + rng.random(row_count), unit="D"),
        }
    )


def measure_saved_size(model: recbole_pd.Recommender) -> int:
    with TemporaryDirectory() as directory:
        model.save(directory)
        return sum(path.stat().st_size for path in Path(directory).iterdir())


@click.command(help=__doc__)
@click.option("--report", "report_days", multiple=True, default=(10, 100, 300, 1000), help="The updates to report.")
@click.option("--rows", "row_count", default=3000, help="In each day.")
def main(report_days: tuple[int, ...], row_count: int) -> None:
    logging.disable(logging.WARNING)
    model, durations = recbole_pd.fit(generate_day(0, row_count)), []
    for day in range(1, max(report_days) + 1):
        batch, start = generate_day(day, row_count), perf_counter()
        model = model.update(batch)
        durations.append(perf_counter() - start)
        if day in report_days:
            seconds, row_size = (
                np.median(durations[-SMOOTHING_DAY_COUNT:]),
                measure_saved_size(model) / (day + 1) / row_count,
            )
            print(f"update {day}: {len(model.items):,} items, {seconds:.3f} s, {row_size:.0f} bytes a row", flush=True)


if __name__ == "__main__":
    main()
