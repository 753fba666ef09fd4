"""Draw a Gaussian process before and after it has seen noisy values of 0.4 sin(x), into gp_bands.png."""

import numpy as np
from matplotlib.figure import Figure

from hpo_mongo.gp import GaussianProcess

rng = np.random.default_rng(0)
x = rng.uniform(-5, 5, 20)
y = 0.4 * np.sin(x) + rng.normal(0, 0.05, len(x))
grid = np.linspace(-7, 7, 300)

prior = GaussianProcess("rbf", amplitude=0.4)
posterior = GaussianProcess("rbf", amplitude=0.4).fit(x, y)

figure = Figure(figsize=(10, 3.5), layout="constrained")
left, right = figure.subplots(1, 2, sharey=True)
for axes, title, model in ((left, "Prior", prior), (right, "Posterior", posterior)):
    mean, deviation = model.predict(grid)
    axes.fill_between(grid, mean - 2 * deviation, mean + 2 * deviation, alpha=0.25, label="two deviations")
    axes.plot(grid, mean, label="mean")
    axes.plot(grid, 0.4 * np.sin(grid), "k--", label="0.4 sin(x)")
    axes.set(title=title, xlabel="x")
right.plot(x, y, "k.", label="observed")
figure.legend(*right.get_legend_handles_labels(), loc="outside right upper")
figure.savefig("gp_bands.png")
print(f"Learned length scale {posterior.length_scale_[0]:.2f} and noise {posterior.noise_:.3f}; wrote gp_bands.png")
