"""Read, merge and check recipes: all the settings of an experiment."""
