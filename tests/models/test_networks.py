"""The PD family on RecBole's own networks."""

from pathlib import Path
from pkgutil import iter_modules

import pytest
import torch
from recbole.data.interaction import Interaction
from recbole.quick_start import load_data_and_model, run_recbole
from recbole.utils import get_trainer

import recbole_pd
from recbole_pd import InputError, experiment
from recbole_pd.causal.interventions import INTERVENTIONS
from recbole_pd.models.finding import RECBOLE, stock_defaults
from recbole_pd.models.networks.network import Tapped
from recbole_pd.ranking.lookup import Lookup
from tests.support import FORWARD, clicks, config_of, train, untrained, write_atomic

FOLDERS = [str(RECBOLE / "model" / kind) for kind in ("general_recommender", "sequential_recommender")]
MODULES = {module.name for module in iter_modules(FOLDERS)}
STOCK = sorted(path.stem for path in stock_defaults() if path.stem.lower() in MODULES)
REFUSED = {
    "not trained by gradient descent": "ADMMSLIM AsymKNN EASE ItemKNN NCEPLRec Pop Random SLIMElastic",
    "all of a user's rows at once": "CDAE DiffRec ENMF LDiffRec MacridVAE MultiDAE MultiVAE RaCT RecVAE",
    "a trainer of its own": "NCL S3Rec",
    "a dataset class of its own": "DIEN GRU4RecKG KSR",
    "has a loss with no one term": "BERT4Rec GCMC LINE RepeatNet SimpleX",
    "fails on this dataset": "GRU4RecCPR SASRecCPR",  # They need more items, and would then fail for their loss.
}
REASONS = {name: reason for reason, names in REFUSED.items() for name in names.split()}
SHORT = {"time_split": FORWARD, "MAX_ITEM_LIST_LENGTH": 6}


@pytest.mark.parametrize("name", sorted({*STOCK, "Random"}))
def test_each_of_recboles_models_works_or_is_refused_before_training(name):
    write_atomic(clicks(700, 30, 30))
    Path("dataset/toy/toy.item").write_text(
        "\n".join(["item_id:token\tclass:token", *(f"i{n}\tc{n % 3}" for n in range(30))])
    )
    values = SHORT | {"backbone": name, "load_col": None, "epochs": 1, "forecast": "last", "intervention_gamma": 1}
    if name in REASONS:
        with pytest.raises(InputError, match=REASONS[name]):
            untrained("PDA", **values)
        return
    trained = train("PDA", **values)
    items = torch.arange(1, trained.model.n_items)
    asked = Interaction({"user_id": torch.ones_like(items), "item_id": items})
    listed = trained.model.full_sort_predict(asked[:1])[1:]
    assert listed.isfinite().all() and listed.std() > 0
    assert torch.allclose(trained.model.predict(asked), listed, atol=1e-3)


def test_a_closed_form_model_points_to_the_forecast():
    with pytest.raises(InputError, match="EASE-A"):
        config_of("PDA", backbone="EASE")


@pytest.mark.parametrize("name", ["NeuMF", "NGCF", "SGL", "GRU4Rec", "SASRec"])
def test_a_network_learns_with_its_own_defaults_and_ranks_under_every_intervention(toy, name):
    values = SHORT | {"learning_rate": 0.01, "epochs": 4}
    plain, ours = config_of(name, **values), train("PDA", backbone=name, **values)
    assert ours.evaluate(ours.test_data).metrics["recall@10"] > 0.55  # Chance is about 0.15.
    assert type(ours.model.backbone.model) is plain.model_class
    assert all(ours.trainer.config[key] == plain[key] for key in ("reg_weight", "n_layers", "embedding_size"))
    lists = [ours.evaluate(ours.test_data, intervention=one).lists for one in INTERVENTIONS]
    assert len({str(each.tolist()) for each in lists}) >= 3


@pytest.mark.parametrize("values", [{}, {"loss": "pointwise"}, {"train_neg_sample_args": {"sample_num": 3}}])
def test_on_recboles_bpr_the_loss_and_the_scores_are_those_on_our_own_factors(log, values):
    write_atomic(log.assign(label=(log.index % 5 > 0) * 1))
    values |= {"time_split": FORWARD, "embedding_size": 8}
    (ours, loader, *_), theirs = untrained("PDA", reg_weight=0, **values), untrained("PDA", backbone="BPR", **values)[0]
    theirs.model.backbone.model.load_state_dict(ours.model.backbone.state_dict())
    batch = next(loader.batches.epoch(0))
    assert theirs.model.batch_loss(batch).item() == pytest.approx(ours.model.batch_loss(batch).item(), rel=1e-5)
    users = Interaction({"user_id": torch.arange(1, 9)})
    first, second = (one.model.full_sort_predict(users).view(8, -1)[:, 1:] for one in (ours, theirs))
    assert torch.equal(first.topk(10).indices, second.topk(10).indices)


@pytest.mark.parametrize(("name", "reduce"), [("SGL", torch.sum), ("NGCF", torch.mean), ("Caser", torch.mean)])
def test_the_networks_other_loss_terms_stay(toy, name, reduce):
    trainer, loader, *_ = untrained("PDA", backbone=name, reg_weight=0.1, **SHORT)
    model, batch = trainer.model.train().eval(), next(loader.batches.epoch(0))
    network, rows = model.backbone, model.backbone.inputs.for_training(batch)

    def seeded(compute):
        torch.manual_seed(0)
        return compute().item()

    def own_term(scores):
        if scores.is_of_all_items:
            return torch.nn.functional.cross_entropy(scores.scores, batch.items[0], reduction="none")
        return torch.nn.functional.softplus(scores.scores[1] - scores.scores[0])

    others = seeded(lambda: network.loss(batch, lambda _: torch.zeros(len(batch))))
    own = seeded(lambda: network.model.calculate_loss(rows))
    assert others > 0 and seeded(lambda: network.loss(batch, own_term)) == pytest.approx(own, rel=1e-5)
    torch.manual_seed(0)
    scores = network.matrix(rows) if name == "Caser" else network.dots(batch)
    term = reduce(model.weighted_losses(batch, Tapped(scores, name == "Caser"), Lookup(0))).item()
    assert seeded(lambda: model.batch_loss(batch)) == pytest.approx(others + term, rel=1e-4)


@pytest.mark.parametrize("name", ["SGL", "SASRec"])
def test_a_checkpoint_reloads_and_resumes_as_an_unbroken_run(toy, name):
    values = SHORT | {"backbone": name, "eval_step": 0, "intervention_gamma": 1, "forecast": "last"}
    values = {key: value for key, value in values.items() if name == "SASRec" or key != "MAX_ITEM_LIST_LENGTH"}
    unbroken = experiment.run("PDA", "toy", values | {"epochs": 2, "checkpoint_dir": "whole"})
    experiment.run("PDA", "toy", values | {"epochs": 1})
    (path,) = Path("saved").iterdir()
    assert experiment.run("PDA", "toy", values | {"epochs": 2}, resume=str(path)) == unbroken
    config, model, *_, test_data = load_data_and_model(path)
    trainer = get_trainer(config["MODEL_TYPE"], "PDA")(config, model)
    assert trainer.evaluate(test_data, load_best_model=False) == unbroken["PDA"]


@pytest.mark.parametrize("name", ["NeuMF", "GRU4Rec"])
@pytest.mark.parametrize("mode", ["full", "uni10"])
def test_recboles_runner_takes_a_backbone_on_its_own_split(toy, name, mode):
    values = {"backbone": name, "epochs": 2, "MAX_ITEM_LIST_LENGTH": 5, "show_progress": False, "load_col": None}
    split = {"split": {"LS": "valid_and_test"}, "order": "TO", "mode": mode}
    assert run_recbole("PDA", "toy", config_dict=values | {"eval_args": split})["test_result"]["recall@10"] > 0.15


def test_a_class_of_the_users_own_is_found_with_its_parents_defaults(toy):
    Path("mine.py").write_text(
        "import torch.nn.functional as F\n"
        "from recbole.model.general_recommender import BPR\n"
        "class Mine(BPR):\n"
        "    def __init__(self, config, dataset):\n"
        "        super().__init__(config, dataset)\n"
        "        self.loss = None\n"
        "        self.strength = config['strength']\n"
        "    def calculate_loss(self, rows):\n"
        "        users, items = self.forward(rows['user_id'], rows['item_id'])\n"
        "        others = self.item_embedding(rows['neg_item_id'])\n"
        "        return F.softplus((users * others).sum(1) - (users * items).sum(1)).mean() * self.strength\n"
    )
    values = {"backbone": "mine:Mine", "strength": 2, "epochs": 3, "learning_rate": 0.05, "time_split": FORWARD}
    assert experiment.run("PDA", "toy", values)["PDA"]["recall@10"] > 0.2


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"backbone": "SASRek"}, "Did you mean SASRec"),
        ({"backbone": "FM"}, "neither a general nor a sequential"),
        ({"backbone": "FastBPR"}, "must be MF, LightGCN"),
        ({"backbone": "NeuMF", "loss": "softmax"}, "set loss to bpr"),
        ({"backbone": "NeuMF", "history_length": 5}, "history_length"),
    ],
)
def test_what_cannot_work_is_named(toy, values, message):
    with pytest.raises(InputError, match=message):
        experiment.run("PDA", "toy", values)


def test_fit_says_that_it_keeps_to_our_backbones(log):
    with pytest.raises(InputError, match="holds only our own"):
        recbole_pd.fit(log, backbone="SASRec")
