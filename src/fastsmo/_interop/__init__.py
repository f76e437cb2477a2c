"""Fitted models, into and out of other libraries. Nothing here trains or calls their solvers.

    conversion:  fastsmo <-> Portable <-> scikit-learn
    libsvm:      fastsmo <-> Portable <-> LIBSVM's files
    liblinear:   fastsmo <-> LIBLINEAR's files

A `Portable` is a kernel model in the terms that all share; a linear model is just its weights.
What the other side cannot express is refused by name. `files` reads a file's header through
`lines`, and picks the format. `patching` puts fastsmo's classes under scikit-learn's names.
"""
