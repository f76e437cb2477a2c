"""A soft margin as C goes from 0.001 to 1000: the dearer the slack, the narrower the margin."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

from fastsmo import SVC, MarginDisplay, margin_report

X, y = make_blobs(80, centers=[[-1.6, -0.6], [1.6, 0.6]], random_state=3)
models = {C: SVC(kernel="linear", C=C).fit(X, y) for C in np.logspace(-3, 3, 7)}

print("     C   width  support vectors  hinge loss  wrong")
for C, model in models.items():
    margin = margin_report(model, X, y)[0]
    print(
        f"{C:6g}  {margin.width:6.2f}  {len(margin.support):15d}"
        f"  {margin.hinge_loss:10.2f}  {margin.n_wrong:5d}"
    )

figure, axes = plt.subplots(1, 3, figsize=(11, 3), layout="constrained", sharey=True)
for ax, C in zip(axes, [0.01, 0.1, 1000], strict=True):
    display = MarginDisplay.from_estimator(models[C], X, y, ax=ax, legend=ax is axes[-1])
    ax.set_title(f"C = {C:g}: width {display.margin.width:.2f}")
    ax.label_outer()
plt.show()
