import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_caption.data import SPLITS, Dataset, Example
from keras_caption.data.options import Limit, merged_data, subset

SIZES = {"train": 6, "val": 3, "test": 2}
MIXED = [(split, n) for n in range(6) for split in SPLITS if n < SIZES[split]]
DATASET = Dataset("d", "table", tuple(Example(f"{s}{n}", "", None, ("a",), s) for s, n in MIXED))
checked = pydantic.TypeAdapter(Limit).validate_python
sizes = st.none() | st.integers(1, 7)
limits = sizes | st.dictionaries(st.sampled_from(SPLITS), sizes)


@given(limits)
def test_each_split_keeps_its_first_images_and_knows_if_it_lost_any(limit):
    taken = subset(DATASET, checked(limit))
    for split, size in SIZES.items():
        wanted = min((limit.get(split) if isinstance(limit, dict) else limit) or size, size)
        assert [e.id for e in taken.split(split)] == [f"{split}{n}" for n in range(wanted)]
        assert taken.is_subset(split) == (wanted < size)
    assert taken.limited == (len(taken.examples) < len(MIXED))


def test_a_subset_of_a_subset_remembers_both_cuts():
    taken = subset(subset(DATASET, {"test": 1}), {"train": 1})
    assert [taken.is_subset(split) for split in SPLITS] == [True, False, True]


@given(st.lists(limits, min_size=3, max_size=3))
def test_a_later_layer_changes_only_the_splits_that_it_names(layers):
    expected = {}
    for layer in layers:
        expected |= layer if isinstance(layer, dict) else dict.fromkeys(SPLITS, layer)
    a, b, c = ({"limit": layer} for layer in layers)
    if isinstance(layers[1], dict):
        b = {f"limit.{split}": size for split, size in layers[1].items()}
    for data in (
        merged_data(merged_data(a, b), c),
        merged_data(a, merged_data(merged_data({}, b), c)),
    ):
        assert checked(data["limit"]) == checked(expected)


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"trian": 5}, "no split 'trian'.*train"),
        ({"train": 0}, "whole number above 0"),
        ({"train": 0.5}, "whole number above 0"),
        ([1, 2, 3], "such as {train: 1000}"),
        (0, "whole number above 0"),
    ],
)
def test_a_bad_limit_is_refused(limit, message):
    with pytest.raises(ValueError, match=message):
        checked(limit)
