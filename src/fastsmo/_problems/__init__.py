"""Each kind of SVM, stated as problems for the solvers, and the way back from their answers."""
