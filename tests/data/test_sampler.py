import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from recbole_pd.data.itemlists import ItemSets
from recbole_pd.data.rows import Rows, StagedRows
from recbole_pd.data.sampler import TEAM, PopularitySampler
from recbole_pd.settings import Sampling
from tests.support import train

# User 1 has item 1 alone. Stage 0 counts items 1 to 5 as [1, 4, 2, 1, 0], and stage 1 as [0, 0, 0, 1, 2].
ROWS = [(1, 1, 0), *((u, 2, 0) for u in (2, 3, 4, 5)), (2, 3, 0), (3, 3, 0), (2, 4, 0), (3, 4, 1), (4, 5, 1), (5, 5, 1)]


def sampler(rows=ROWS, seed=0, negatives=1, share=False, batch_size=4, kind="uniform", **settings):
    user, item, time = np.array(rows).T
    data = StagedRows.cut(Rows(user, item, time, user > 0), user.max() + 1, 6, 2, "time")
    return PopularitySampler(
        data, Sampling(negatives=kind, **settings), batch_size, negatives, seed, torch.device("cpu"), 0, share
    )


def draws(source, epochs):
    batches = [batch for epoch in range(epochs) for batch in source.epoch(epoch)]
    return torch.cat([torch.vstack([batch.users, batch.stages, batch.items]) for batch in batches], dim=1)


@pytest.mark.parametrize(
    ("kind", "stage", "expected"),
    [
        ("uniform", 0, [0, 0, 1, 1, 1, 1]),
        ("active", 0, [0, 0, 1, 1, 1, 0]),
        ("popularity", 0, [0, 0, 2, 2**0.5, 1, 0]),
        ("popularity", 1, [0, 0, 0, 0, 1, 2**0.5]),
    ],
)
def test_negatives_follow_the_positives_stage(kind, stage, expected):
    users, expected = torch.ones(20_000, dtype=torch.long), np.array(expected)
    source = sampler(kind=kind, power=0.5)
    drawn = source.source.unseen(source.data.rows.sets(6, 6), users, users * stage, torch.Generator().manual_seed(0))
    counts = drawn.bincount(minlength=6).numpy()
    assert not counts[expected == 0].any()
    assert chisquare(counts[expected > 0], 20_000 * expected[expected > 0] / expected.sum()).pvalue > 0.001


def test_rows_are_drawn_once_each_or_evenly_by_user():
    assert sorted(map(tuple, draws(sampler(), 1)[[0, 2, 1]].T.tolist())) == sorted(ROWS)
    by_user = sampler()
    by_user.settings = Sampling(rows="user")
    assert chisquare(draws(by_user, 200)[0].bincount()[1:]).pvalue > 0.001


def test_large_batches_too_hold_each_row_once():
    source = sampler([(1 + n // 3, 1 + n % 3, n % 2) for n in range(5003)], batch_size=2048)
    assert sorted(torch.cat([batch.rows for batch in source.epoch(0)]).tolist()) == list(range(5003))


@pytest.mark.parametrize("kind", ["uniform", "active", "popularity"])
def test_it_ends_for_users_who_have_everything_and_never_returns_a_positive(kind):
    rows = [*ROWS, *((6, item, 0) for item in range(1, 6)), (7, 4, 1), (7, 5, 1)]
    users, _, _, *negatives = draws(sampler(rows, kind=kind, negatives=2), 20).tolist()
    assert set(users) == {1, 2, 3, 4, 5, 7}
    drawn = {(user, item) for items in negatives for user, item in zip(users, items, strict=True)}
    assert not drawn & {row[:2] for row in rows}
    assert all(item > 0 for _, item in drawn)


def test_the_seed_and_the_epoch_decide_the_draws():
    assert torch.equal(draws(sampler(), 2), draws(sampler(), 2))
    assert not torch.equal(draws(sampler(), 2), draws(sampler(seed=1), 2))
    assert not torch.equal(*draws(sampler(), 2).chunk(2, dim=1))


def test_shared_negatives_come_with_their_true_chance_of_inclusion():
    source = sampler(kind="popularity", power=1, shared=3, negatives=0, share=True, batch_size=99)
    batches = [batch for epoch in range(800) for batch in source.epoch(epoch)]
    assert all(len(batch.stages.unique()) == 1 for batch in batches)
    first = [batch.shared for batch in batches if batch.stages[0] == 0]
    chance = torch.tensor([0, 0.5, 1, 1, 0.5])
    assert all(
        len(shared.items.unique()) == 3 and torch.allclose(shared.log_q.exp(), chance[shared.items]) for shared in first
    )
    assert torch.allclose(torch.cat([shared.items[0] for shared in first]).bincount() / 800, chance, atol=0.06)


@pytest.mark.parametrize("run", [1, 3])
def test_a_run_is_a_users_next_rows_in_one_stage_and_every_row_is_in_one(run):
    random = np.random.default_rng(0)
    rows = np.c_[random.integers(1, 40, 900), random.integers(1, 6, 900), random.permutation(900)]
    source = sampler(rows, negatives=0, share=True, batch_size=226, run=run)
    longest, cuts = 0, set()
    for epoch in range(2):
        predicted, batches = [], list(source.epoch(epoch))
        assert len(batches) == len(source)
        for batch in batches:
            assert len(batch.shared.items) == -(-len(batch.runs.firsts) // TEAM)
            firsts = batch.runs.firsts
            for first, items in zip(batch.rows[firsts], batch.items[0].tensor_split(firsts[1:]), strict=True):
                user, _, time = rows[first]
                later = np.flatnonzero((rows[:, 0] == user) & (rows[:, 2] >= time))
                later = later[rows[later, 2].argsort()][: len(items)]
                assert items.tolist() == rows[later, 1].tolist()
                assert (source.data.stage[later] == int(batch.stages[0])).all()
                predicted += later.tolist()
                longest, cuts = max(longest, len(items)), cuts | {int(first)}
        assert sorted(predicted) == list(range(900))
    assert longest == run and len(cuts) > 1.9 * 900 / 3


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 8)), max_size=40))
def test_item_sets_agree_with_python_sets(rows):
    sets = ItemSets.of(*np.array(rows, dtype=np.int64).reshape(-1, 2).T, 7, 9)
    users, items = torch.cartesian_prod(torch.arange(7), torch.arange(9)).T
    expected = [pair in rows for pair in zip(users.tolist(), items.tolist(), strict=True)]
    assert sets.contains(users, items).tolist() == sets.contains_on_device(users, items).tolist() == expected


@pytest.mark.parametrize("n_chosen", [1, 5, 60])
def test_users_long_or_short_are_matched_with_shared_items(n_chosen):
    random = np.random.default_rng(n_chosen)
    has = random.random((9, 200)) < np.linspace(0, 1, 9)[:, None]
    sets = ItemSets.of(*has.nonzero(), 9, 200)
    items = torch.tensor(np.sort([random.choice(200, n_chosen, False) for _ in range(3)]))
    users = torch.arange(9).view(3, 3)
    sets.hide(scores := torch.zeros(3, 3, n_chosen), users, items)
    assert scores.isinf().tolist() == has[users[..., None], items[:, None]].tolist()
    assert torch.equal(scores.isinf(), sets.contains_on_device(users[..., None], items[:, None]))


def test_a_stock_pairwise_model_can_opt_in(toy):
    trained = train("BPR", popularity_sampler={"negatives": "active"}, n_stages=8)
    counts = trained.train_data.batches.data.counts
    assert all(counts[batch["stage"], batch["neg_item_id"]].all() for batch in trained.train_data)
    assert not counts[:, 1:].all()
