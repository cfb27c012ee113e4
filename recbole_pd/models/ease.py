"""EASE (Steck, WWW 2019), solved faster."""

from typing import Any

import numpy as np
import torch
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.model.general_recommender.ease import EASE

from recbole_pd.errors import InputError


class FastEASE(EASE):
    """RecBole's EASE, B = I − P / diag(P) for P = (XᵀX + λI)⁻¹, by a single-precision Cholesky factor in place."""

    defaults_name = "FastEASE"

    def __init__(self, config: Any, dataset: Any) -> None:
        GeneralRecommender.__init__(self, config, dataset)
        self.dummy_param = torch.nn.Parameter(torch.zeros(1))
        self.interaction_matrix = x = dataset.inter_matrix(form="csr").astype(np.float32)
        gram = (x.T @ x).toarray(order="F")
        gram[np.diag_indices_from(gram)] += config["reg_weight"]
        inverse = torch.from_numpy(gram).to(self.device)  # SciPy's threaded Cholesky crashes on a large catalogue.
        if torch.linalg.cholesky_ex(inverse, out=(inverse, inverse.new_empty((), dtype=torch.int32))).info:
            raise InputError(f"reg_weight is {config['reg_weight']}, too small for FastEASE to solve. Raise it.")
        similarity = torch.cholesky_inverse(inverse, out=inverse).cpu().numpy().T
        similarity /= -similarity.diagonal()
        np.fill_diagonal(similarity, 0)
        self.item_similarity = similarity.view(np.matrix)
        self.other_parameter_name = ["interaction_matrix", "item_similarity"]
