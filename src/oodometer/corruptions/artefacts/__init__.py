"""The eight acquisition artefacts, each written once for pictures and volumes."""
