import os

import h5py
import numpy as np
import pytest

from keras_caption.data.dataset import Example
from keras_caption.errors import DataError
from keras_caption.features import ImportedFeatures
from keras_caption.features.synthetic import SyntheticFeatures
from keras_caption.progress import CaptionWarning


def example(file_name, id=None):
    return Example(id or file_name, file_name, None, (), "train")


def table(rows, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).normal(size=(rows, 4)).astype(dtype)


def write(folder, entries, name="features.h5"):
    with h5py.File(folder / name, "w") as file:
        file.update(entries)
    return folder / name


@pytest.mark.parametrize(
    ("suffix", "dtype", "others"),
    [
        pytest.param("_features", np.float32, {}, id="LSTNet"),
        pytest.param("_grids", np.float16, {}, id="RSTNet"),
        pytest.param("_grids", np.float32, {"9_features": table(20), "9_size": [1, 2]}, id="DLCT"),
    ],
)
def test_grids_are_read_row_by_row(suffix, dtype, others, tmp_path):
    first, second = table(49, 1, dtype), table(49, 2, dtype)
    store = ImportedFeatures(write(tmp_path, {f"9{suffix}": first, f"25{suffix}": second} | others))
    batch = store.read([example("b.jpg", id="25"), example("a.jpg", id="9")])
    assert (store.shape, batch.dtype) == ((7, 7, 4), dtype)
    np.testing.assert_array_equal(batch[:, 2, 3], [second[17], first[17]])


@pytest.mark.parametrize(
    ("key", "file_name"),
    [
        ("3637013_c675de7705", "3637013_c675de7705.jpg"),
        ("42", "COCO_val2014_000000000042.jpg"),
        ("42", "000000000042.jpg"),
        ("a.b", "photos\\a.b.jpg"),
    ],
)
def test_an_image_is_found_by_its_stem_or_coco_id(key, file_name, tmp_path):
    store = ImportedFeatures(write(tmp_path, {f"{key}_grids": table(49)}))
    assert store.has(example(file_name))
    assert not store.has(example("holiday_42.jpg"))


def test_regions_of_varying_count_are_padded_to_the_most_in_the_file(tmp_path):
    entries = {f"{number:03}_features": table(2) for number in range(200)}
    path = write(tmp_path, entries | {"001_features": table(70)})  # Not among the sampled ones.
    batch = ImportedFeatures(path).read([example("000"), example("001")])
    np.testing.assert_array_equal(batch, [np.vstack([table(2), np.zeros((68, 4))]), table(70)])
    with pytest.raises(DataError, match="70 regions, but the model takes at most 69"):
        ImportedFeatures(path, 69).require([example("001")])


def test_padding_changes_no_synthetic_features(tmp_path):
    path = write(tmp_path, {f"{n}_features": table(n + 2, n) for n in range(3)})
    images = {example(str(n)): [["a", word]] for n, word in enumerate(["dog", "cat", "cow"])}
    short, long = (
        SyntheticFeatures(ImportedFeatures(path, count), images, {example("t"): [["cat"]]}).read(
            [example("t")]
        )
        for count in (4, 9)
    )
    np.testing.assert_allclose(long, np.pad(short, [(0, 0), (0, 5), (0, 0)]), atol=1e-6)


def test_for_a_model_with_no_mask_they_are_cut_or_repeated(tmp_path):
    few, many = table(49), table(60)
    store = ImportedFeatures(write(tmp_path, {"1_features": few, "2_features": many}), None)
    with pytest.warns(CaptionWarning, match="cut or repeated to 50"):
        store.require([example("1")])
    batch = store.read([example("1"), example("2")])
    np.testing.assert_array_equal(batch, [np.vstack([few, few[:1]]), many[:50]])


def test_36_regions_are_no_grid(tmp_path):
    assert ImportedFeatures(write(tmp_path, {"1_features": table(36)})).shape == (36, 4)
    assert ImportedFeatures(write(tmp_path, {"1_grids": table(36)}, "b.h5")).shape == (6, 6, 4)


def test_missing_and_misshapen_images_are_named(tmp_path):
    entries = {"1_grids": table(49), "2_grids": table(49), "3_grids": table(48)}
    store = ImportedFeatures(write(tmp_path, entries))
    store.require([example("1"), example("2")])
    with pytest.raises(DataError, match=r"no features for dog\.jpg, cat\.jpg"):
        store.require([example("dog.jpg"), example("1"), example("cat.jpg")])
    with pytest.raises(DataError, match=r"'3_grids'.*\(48, 4\)"):
        store.require([example("3")])


def test_mirrored_or_non_finite_features_are_refused(tmp_path):
    store = ImportedFeatures(write(tmp_path, {"1_grids": table(49), "2_grids": table(49) * np.nan}))
    with pytest.raises(DataError, match="mirrored"):
        store.read([example("1")], mirrored=[True])
    with pytest.raises(DataError, match=r"'2_grids'.*not finite"):
        store.read([example("2")])


def test_identity_follows_the_content_not_the_name(tmp_path):
    a, b, c = (
        ImportedFeatures(write(tmp_path, {"1_grids": table(49, seed)}, name)).identity
        for name, seed in [("a.h5", 0), ("b.h5", 0), ("c.h5", 1)]
    )
    assert a == b != c


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"features": table(49)}, "no keys named"),
        ({"1_grids": "text"}, "not a table"),
        ({"1_grids/inner": table(49)}, "not a table"),
        ({"1_grids": np.zeros((16, 7, 7))}, "channels last"),
    ],
)
def test_other_layouts_are_refused(entries, message, tmp_path):
    with pytest.raises(DataError, match=message):
        ImportedFeatures(write(tmp_path, entries))


def test_an_absent_or_half_downloaded_file_is_refused(tmp_path):
    with pytest.raises(DataError, match="does not exist"):
        ImportedFeatures(tmp_path / "features.h5")
    path = write(tmp_path, {"1_grids": table(49)})
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(DataError, match="not a whole HDF5 file"):
        ImportedFeatures(path)
