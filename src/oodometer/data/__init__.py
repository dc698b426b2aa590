"""Image readers, datasets, downloads and the brain phantom."""
