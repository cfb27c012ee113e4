"""Small logs, and short ways to run the product on them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner

from recbole_pd import cli, experiment
from recbole_pd.config import configure
from recbole_pd.io.logs import LogOptions, read_log

ROOT = Path(__file__).parent.parent
TYPES = {"user_id": "token", "item_id": "token"}
FORWARD = {"protocol": "forward", "stages": 6}


def clicks(rows=6000, users=120, items=90, seed=0):
    """Distinct pairs in time order. Users favour a third of the items, and what is popular moves with time."""
    random = np.random.default_rng(seed)
    user, time = random.integers(users, size=rows), np.sort(random.random(rows))
    rank = (random.geometric(0.15, rows) + (time * items / 4).astype(int)) % (items // 3)
    rank = np.where(random.random(rows) < 0.2, random.integers(items // 3, size=rows), rank)
    item = 3 * rank + np.where(random.random(rows) < 0.9, user % 3, random.integers(3, size=rows))
    frame = pd.DataFrame({"user_id": [f"u{n}" for n in user], "item_id": [f"i{n}" for n in item]})
    frame["timestamp"] = 1_700_000_000 + (time * 500).astype(int) * 7
    return frame.drop_duplicates(["user_id", "item_id"], ignore_index=True)


def orders(n_orders=1500, users=100, items=90, seed=0):
    """A shop's export. Each customer has a few staples, and fills up from a third of the range."""
    random = np.random.default_rng(seed)
    staples, rows = random.integers(items // 2, size=(users, 4)), []
    for n, day in enumerate(np.sort(random.random(n_orders)) * 370):
        user = random.integers(int(users * (0.6 + 0.4 * day / 370)))
        others = 3 * random.integers(int(items * (0.6 + 0.4 * min(1, day / 340))) // 3, size=2) + user % 3
        when = f"{pd.Timestamp('2010-12-01') + pd.Timedelta(days=day):%Y-%m-%d %H:%M}"
        rows += [
            (n, f"{22300 + item}", 1, when, 12300 + user) for item in {*staples[user][random.random(4) < 0.5], *others}
        ]
    return pd.DataFrame(rows, columns=["InvoiceNo", "StockCode", "Quantity", "InvoiceDate", "CustomerID"])


def products(items=90):
    rows = [(f"{22300 + n}", f"Thing {n}", n % 10 + 0.5, "abc"[n % 3]) for n in range(items)]
    return pd.DataFrame(rows, columns=["StockCode", "Description", "Price", "Band"])


SHOP = {"item": "StockCode", "time": "InvoiceDate"}


def read(text, name="log.csv", **options):
    """Save the text or bytes, and read them as a log."""
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_log(name, LogOptions(**options))


def rows_of(source, **options):
    return read_log(source, LogOptions(**options)).rows


def get_interactions(model):
    """Return the interactions that a recommender counts, with their ids."""
    state = model._state
    rows = state.fitted.tally.rows()
    return pd.DataFrame(vars(rows) | {"user": state.users.named(rows.user), "item": state.items.named(rows.item)})


def assert_same_recommendations(actual, expected):
    pd.testing.assert_frame_equal(actual.recommend(k=10), expected.recommend(k=10))
    pd.testing.assert_frame_equal(get_interactions(actual), get_interactions(expected))


def write_atomic(frame, name="toy", part=None):
    path = Path("dataset", name, ".".join([name, *[part] * bool(part), "inter"]))
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.rename(columns=lambda column: f"{column}:{TYPES.get(column, 'float')}").to_csv(path, sep="\t", index=False)
    return path


def write_knowledge(items):
    """A knowledge graph beside the dataset `toy`, with an entity for each item."""
    links = {item: f"e{n}" for n, item in enumerate(items)}
    facts = [f"{entity}\tr\tgroup{n % 3}" for n, entity in enumerate(links.values())]
    Path("dataset/toy/toy.kg").write_text("\n".join(["head_id:token\trelation_id:token\ttail_id:token", *facts]))
    Path("dataset/toy/toy.link").write_text(
        "\n".join(["item_id:token\tentity_id:token", *map("\t".join, links.items())])
    )


def config_of(model="PD", **values):
    return configure(model, "toy", {"epochs": 2, "show_progress": False, "train_batch_size": 256} | values)


def split_of(model="PD", **values):
    return experiment.load(config_of(model, **values)).split()


def train(model="PD", **values):
    config = config_of(model, **values)
    return experiment.train(config, experiment.load(config).split())


def untrained(model="PD", **values):
    """A new model's trainer, and its three loaders."""
    config = config_of(model, **values)
    loaders = experiment.loaders(config, experiment.load(config).split())
    return experiment.build(config, loaders[0]), *loaders


def pairs(part):
    """A part's rows as (user, item) in the file's own ids."""
    return list(zip(*(part.id2token(field, part.inter_feat[field].numpy()) for field in TYPES), strict=True))


def command(*arguments, fails=False):
    """Run the command line in this process, and return what it printed."""
    result = CliRunner().invoke(cli.main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.output


def start(*arguments, **environment):
    """Start Python in another process, on one thread."""
    variables = os.environ | {"OMP_NUM_THREADS": "1"} | environment
    words = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(words, env=variables, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def python(*arguments, **environment):
    process = start(*arguments, **environment)
    try:
        output = process.communicate(timeout=150)[0]
    finally:
        process.terminate()
    assert process.returncode == 0, output
    return output
