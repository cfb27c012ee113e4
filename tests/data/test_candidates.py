import numpy as np
import pandas as pd
import pytest
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.dataloader import NegSampleEvalDataLoader
from recbole.trainer import Trainer
from recbole.utils import init_seed
from scipy.stats import chi2_contingency

from recbole_pd import InputError
from tests.support import FORWARD, train, untrained, write_atomic

METRICS = {
    "metrics": ["Recall", "NDCG", "GAUC", "ItemCoverage", "TailRecall"],
    "topk": [1, 4],
    "valid_metric": "NDCG@4",
    "metric_decimal_place": 8,
}


def pairs(loader):
    """Every (user, item) that a loader has scored, repeats included."""
    return pd.concat(pd.DataFrame(batch[0].numpy())[["user_id", "item_id"]] for batch in loader)


@pytest.mark.parametrize("repeatable", [False, True])
@pytest.mark.parametrize("mode", ["uni50", "pop50"])
def test_negatives_follow_recboles_distribution(toy, mode, repeatable):
    values = {"eval_args": {"mode": mode}, "repeatable": repeatable}
    ours = pairs(untrained(**values)[3])
    config = Config("BPR", "toy", config_dict=values)
    init_seed(config["seed"], True)
    stock = data_preparation(config, create_dataset(config))[2]
    assert type(stock) is NegSampleEvalDataLoader
    theirs = pairs(stock)
    assert ours["user_id"].value_counts().to_dict() == theirs["user_id"].value_counts().to_dict()
    assert chi2_contingency([np.bincount(each["item_id"])[1:] for each in (ours, theirs)]).pvalue > 0.001


def test_no_negative_is_one_of_the_users_items_so_far(toy):
    _, train_data, valid_data, test_data = untrained(eval_args={"mode": "pop50"})
    own = [
        {*zip(*(part.dataset.inter_feat[field].tolist() for field in ("user_id", "item_id")), strict=True)}
        for part in (train_data, valid_data, test_data)
    ]
    scored = [*map(tuple, pairs(test_data).to_numpy().tolist())]
    assert sorted(pair for pair in scored if any(pair in part for part in own)) == sorted(own[2])


def test_every_model_and_epoch_meets_the_same_negatives(toy):
    first, second, other_seed = (
        untrained(model, eval_args={"mode": "uni5"}, time_split=FORWARD, seed=seed)[3]
        for model, seed in (("PD", 1), ("BPR", 1), ("PD", 2))
    )
    assert pairs(first).equals(pairs(first)) and pairs(first).equals(pairs(second))
    assert not pairs(first).equals(pairs(other_seed))


@pytest.mark.parametrize("model", ["PDA", "MostPop", "BPR", "FM"])
@pytest.mark.parametrize("mode", ["uni10", "pop30"])
def test_sampled_metrics_equal_recboles_on_the_same_candidates(toy, model, mode):
    sampling = {"train_neg_sample_args": {"distribution": "uniform", "sample_num": 1}}
    trained = train(model, eval_args={"mode": mode}, **METRICS, **sampling)
    stock = Trainer(trained.trainer.config, torch.nn.Linear(1, 1))
    stock.model = trained.model
    stock.eval_collector.data_collect(trained.train_data)
    expected = dict(stock.evaluate(trained.test_data, load_best_model=False))
    assert trained.evaluate(trained.test_data).metrics == pytest.approx(expected)


def test_a_user_with_every_item_is_refused(log):
    write_atomic(pd.concat([log, log.drop_duplicates("item_id").assign(user_id="all")]))
    with pytest.raises(InputError, match="every item"):
        untrained(eval_args={"mode": "uni5"})
