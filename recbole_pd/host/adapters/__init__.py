"""Our datasets and loaders, in the shapes that RecBole expects."""
