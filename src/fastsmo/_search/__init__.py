"""Cross-validated search that walks along C."""
