"""Each kind of SVM, stated as problems for the solvers, and the way back from their answers.

duals         the five kernel models, each as one boxed dual
two_classes   C-SVC and nu-SVC for one pair of classes
one_vs_one    all the pairs, with the small ones solved in bulk by `small_pairs`
regression    epsilon-SVR and nu-SVR, whatever outliers the targets hold
primals       the linear models
"""
