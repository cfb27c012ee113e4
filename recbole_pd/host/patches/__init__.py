"""Every change made to RecBole. Importing one of these modules applies its changes."""

import recbole  # noqa: F401  Its import hook imports these modules in order, whichever of them was requested first.
