"""Three classes in two components, a regressor's tube, and a boundary around the inliers."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine, make_moons
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastsmo import SVC, SVR, MarginDisplay, OneClassSVM, margin_report

random = np.random.default_rng(0)
x = random.uniform(0, 6, (50, 1))
wave = np.sin(x[:, 0]) + 0.2 * random.standard_normal(50)
problems = [
    (make_pipeline(StandardScaler(), PCA(2), SVC()), *load_wine(return_X_y=True)),
    (SVR(epsilon=0.25), x, wave),
    (OneClassSVM(nu=0.15, gamma=2), make_moons(100, noise=0.12, random_state=0)[0], None),
]

figure, axes = plt.subplots(1, 3, figsize=(11, 3), layout="constrained")
for ax, title, (model, X, y) in zip(axes, ["SVC", "SVR", "OneClassSVM"], problems, strict=True):
    print(margin_report(model.fit(X, y), X, y))
    MarginDisplay.from_estimator(model, X, y, ax=ax, legend=False)
    ax.set(title=title, aspect="auto")
plt.show()
