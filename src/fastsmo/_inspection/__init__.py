"""Looking at fitted models: the margin report and the plots."""
