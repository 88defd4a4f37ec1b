import numpy as np
import pytest
from PIL import Image

from minigrad.data import InputError, augmentation
from minigrad.data.images import Reader

IMAGE = np.arange(1, 73, dtype=np.uint8).reshape(4, 6, 3)
BATCH = np.stack([IMAGE] * 200)


def distinct(images):
    return {image.tobytes() for image in images}


def test_crop_gives_every_shift():
    padded = np.pad(IMAGE, [(1, 1), (1, 1), (0, 0)])
    shifts = [padded[top : top + 4, left : left + 6] for top in range(3) for left in range(3)]
    assert distinct(augmentation.crop(BATCH, 1, np.random.default_rng(0))) == distinct(shifts)


def test_flip_swaps_left_and_right_in_a_copy():
    flipped = augmentation.flip(BATCH, np.random.default_rng(0))
    assert distinct(flipped) == distinct([IMAGE, IMAGE[:, ::-1]])
    assert distinct(BATCH) == distinct([IMAGE])


def test_erase_paints_a_small_part_of_some_images():
    batch = np.zeros((400, 12, 12, 1), np.uint8)
    areas = (augmentation.erase(batch, 0.25, np.random.default_rng(0)) > 0).sum((1, 2, 3))
    assert 70 < np.count_nonzero(areas) < 130
    assert areas.max() == 36


def test_pictures_of_any_mode_and_size(tmp_path):
    Image.fromarray(np.full((4, 4), 0x8000, np.uint16)).save(tmp_path / "a.png")
    Image.new("RGBA", (9, 5), (1, 2, 3, 255)).save(tmp_path / "b.PNG")
    with pytest.raises(InputError, match=r"Set data\.size"):
        Reader().read(tmp_path)
    pixels = Reader((2, 3)).read(tmp_path).pixels
    assert pixels.shape == (2, 2, 3, 3)
    assert pixels[:, 0, 0].tolist() == [[128, 128, 128], [1, 2, 3]]


def test_only_folders_of_pictures_are_classes(tmp_path, caplog):
    wanted = ["cat/1.png", "dog/deep/2.jfif"]
    for name in [*wanted, "loose.png", "__MACOSX/a.png", "cat/.ipynb_checkpoints/1.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(IMAGE).save(tmp_path / name)
    (tmp_path / "empty").mkdir()
    images = Reader().read(tmp_path)
    assert (images.classes, images.labels.tolist()) == (["cat", "dog"], [0, 1])
    assert images.files == [tmp_path / name for name in wanted]
    assert "loose.png" in caplog.text and "empty has no pictures" in caplog.text
    assert Reader().read(tmp_path, by_class=False).files == [*images.files, tmp_path / "loose.png"]


def test_labels_may_be_a_column():
    assert Reader().from_arrays(BATCH[:2], [[3], [1]], "here").labels.tolist() == [3, 1]
