"""RecBole 1.2.1's results. `.ci/run` runs these tests on both releases."""

import pickle
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import recbole
import torch
from recbole.data.interaction import Interaction
from recbole.quick_start import load_data_and_model

from recbole_pd import InputError
from recbole_pd.host import around
from recbole_pd.training.checkpoints import load_checkpoint
from tests.support import config_of, split_of, untrained

requires_1_2_0 = pytest.mark.skipif(recbole.__version__ != "1.2.0", reason="RecBole 1.2.1 has the feature")


def create_model(name, **values):
    return untrained(name, **values)[0].model


def test_ngcf_applies_dropout_only_in_training(toy):
    model = create_model("NGCF", message_dropout=0.5)
    assert not torch.equal(model.train().forward()[0], model.forward()[0])
    assert torch.equal(model.eval().forward()[0], model.forward()[0])
    assert model.message_dropout == 0.5


@pytest.mark.parametrize("method", ["item", "user"])
def test_item_knn_uses_knn_method(toy, method):
    model = create_model("ItemKNN", knn_method=method, k=1000, shrink=0.0)
    interactions = model.interaction_matrix.toarray()
    vectors = interactions if method == "user" else interactions.T
    norms = np.linalg.norm(vectors, axis=1)
    similarity = vectors @ vectors.T / (np.outer(norms, norms) + 1e-6)
    np.fill_diagonal(similarity, 0)
    expected = similarity @ interactions if method == "user" else interactions @ similarity
    np.testing.assert_allclose(model.pred_mat.toarray(), expected, rtol=1e-4)


def test_simplex_uses_dropout_prob(toy):
    assert create_model("SimpleX", dropout_prob=0.3).dropout.p == 0.3


@pytest.mark.parametrize("noise_scale", [0.001, 0])
def test_diffrec_predicts_one_score_for_each_pair(toy, noise_scale):
    model = create_model("DiffRec", noise_scale=noise_scale).eval()
    pairs = Interaction({"user_id": torch.tensor([1, 2, 3]), "item_id": torch.tensor([5, 4, 9])})
    expected = model.full_sort_predict(pairs).view(3, -1)[range(3), pairs["item_id"]]
    torch.testing.assert_close(model.predict(pairs), expected)


@requires_1_2_0
def test_a_feature_of_1_2_1_is_rejected_by_name(toy):
    with pytest.raises(InputError, match=r"AsymKNN, which needs RecBole 1\.2\.1"):
        config_of("AsymKNN")
    with pytest.raises(InputError, match=r"TS, which needs RecBole 1\.2\.1"):
        split_of("BPR", eval_args={"split": {"TS": [0.8, 0.1, 0.1]}, "order": "TO"})


@requires_1_2_0
def test_a_checkpoint_of_a_model_of_1_2_1_names_that_release():
    reference = pickle.GLOBAL + b"recbole.model.general_recommender.asymknn\nAsymKNN\n" + pickle.STOP
    with zipfile.ZipFile("model.pth", "w") as archive:
        archive.writestr("model/data.pkl", reference)
        archive.writestr("model/version", "3")
    for load in (lambda path: load_checkpoint(path, "cpu"), load_data_and_model):
        with pytest.raises(InputError, match=r"needs RecBole 1\.2\.1"):
            load("model.pth")


def test_a_wrapper_passes_unknown_parameters_to_the_original():
    library = SimpleNamespace(compute=lambda value, offset=0, *, factor=1: (value + offset) * factor)
    around(library, "compute")(lambda original, value: original(value + 1))
    assert [library.compute(1), library.compute(1, 10), library.compute(value=1, factor=3)] == [2, 12, 6]
