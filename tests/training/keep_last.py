"""As a plugin, keeps the latest epoch and not the best, so that a run ends on SCST's weights."""

from keras_caption.training import history as epochs

epochs._selection_score = lambda row, _: (row["stage"] == "scst", row["epoch"])
