from keras_caption.reports.caveats import merged_warnings


def test_warnings_that_differ_in_numbers_are_said_once_with_their_range():
    alike = "Only {}% of 1,000 are distinct. Flickr8k gives 80%."
    warnings = {
        "a": [alike.format(49), alike.format(9), "2 of 1,200 are empty."],
        "b": [alike.format(44), "No number."],
        "c": [alike.format(45), "2 of 900 are empty."],
    }
    assert list(merged_warnings(warnings)) == [
        alike.format("9 to 49"),
        "In 'a' and 'c': 2 of 900 to 1,200 are empty.",
        "In 'b': No number.",
    ]
