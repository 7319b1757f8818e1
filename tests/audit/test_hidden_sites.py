import numpy as np

from unconfound.audit.hidden_sites import hidden_sites

ROWS = np.arange(160)
Y = ROWS % 2
SITES = np.where(ROWS < 16, 1 - Y, Y)
RNG = np.random.default_rng(0)
OF_CLASS, OF_SITE = RNG.normal(size=(2, 30))
NOISE, OTHER_NOISE = RNG.normal(size=(2, 160, 30))


def found(space, *content):
    return hidden_sites([space], [space, *content], Y, ROWS, 0)


def is_the_site(sites):
    return sites.max() == 1 and abs(np.corrcoef(sites, SITES)[0, 1]) > 0.95


def test_a_site_that_goes_with_the_class_is_found():
    assert is_the_site(found(NOISE + np.outer(Y, OF_CLASS) + np.outer(SITES, 2 * OF_SITE)))


def test_the_class_need_show_in_only_one_block():
    of_site = np.outer(SITES, 3 * OF_SITE)
    assert not found(NOISE + of_site).any()
    assert is_the_site(found(NOISE + of_site, OTHER_NOISE + of_site + np.outer(Y, OF_CLASS)))


def test_classes_are_no_sites():
    assert not found(NOISE + np.outer(Y, OF_CLASS / 2)).any()


def test_wrong_labels_make_no_site():
    assert not found(NOISE + np.outer(SITES, 2 * OF_CLASS)).any()


def test_images_that_lie_between_two_classes_make_no_site():
    place = 0.4 * Y + 0.6 * SITES
    assert not found(NOISE + np.outer(place, 4 * OF_CLASS)).any()
