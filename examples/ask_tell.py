"""Plan a laboratory's experiments in batches. With a MongoTrials, any process can tell the results, days later."""

from hpo_mongo import Search, hp

space = {"solvent": hp.choice("solvent", ["water", "ethanol"]), "celsius": hp.int("celsius", 20, 90)}


def measure_impurity(solvent, celsius):
    """Stands in for the work at the bench."""
    return abs(celsius - 64) / 10 + (solvent == "water")


search = Search(space, rstate=0)
search.add({"solvent": "water", "celsius": 25}, 4.9)  # from the notebook
for _ in range(4):
    batch = [search.ask() for _ in range(4)]
    for trial in batch:
        search.tell(trial.tid, measure_impurity(**trial.params))
print(search.trials.best_params)
