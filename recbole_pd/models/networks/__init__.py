"""The PD family on one of RecBole's own networks, such as NeuMF or SASRec, or on a user's."""

import recbole  # noqa: F401  Its import hook imports these modules, so it must not run while one is half imported.
