"""A hard margin: with C=inf, the widest strip that separates two classes."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

from fastsmo import SVC, MarginDisplay, margin_report

X, y = make_blobs(60, centers=[[-2, -1], [2, 1]], cluster_std=0.8, random_state=4)
model = SVC(kernel="linear", C=np.inf).fit(X, y)
report = margin_report(model, X, y)
print(report)

# Only the rows on the margin matter: without the others, the boundary is the same.
support = report[0].support
alone = SVC(kernel="linear", C=np.inf).fit(X[support], y[support])
print(f"w from all {len(X)} rows: {model.coef_[0].round(2)}")
print(f"w from {len(support)} of them:   {alone.coef_[0].round(2)}")

display = MarginDisplay.from_estimator(model, X, y)
display.ax_.set_title(f"Hard margin, {report[0].width:.2f} wide")
plt.show()
