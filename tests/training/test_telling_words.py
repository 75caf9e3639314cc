"""A word's slope is penalised less, the more the word tells the classes apart."""

import numpy as np
import torch
from federations import run

from fedmdmn.training.telling_words import LEAST, word_scales


def test_a_word_that_is_as_common_in_a_rare_class_as_in_the_rest_tells_nothing():
    total, rare = torch.tensor([[2000.0, 1000, 1000], [200, 190, 10]]).double()
    scales = word_scales(total / 2 - rare, total, 1.0)
    ratios = np.log([1, (1900 + 40) / (900 + 40), (100 + 40) / (1100 + 40)])
    np.testing.assert_allclose(scales / scales[0], np.hypot(ratios, LEAST) / LEAST)
    np.testing.assert_allclose(scales.square() @ total, total.sum())


def test_a_few_telling_words_among_many_are_found_better_than_with_an_even_penalty(
    tmp_path, monkeypatch
):
    rng, folder = np.random.default_rng(0), tmp_path / "sites"
    folder.mkdir()
    for site in "abt":
        y = np.arange(300) % 2
        chances = np.full((300, 800), 0.1)
        chances[:, :8] = np.where(y[:, None] == np.arange(8) % 2, 0.45, 0.05)
        words = (np.flatnonzero(row) for row in rng.random(chances.shape) < chances)
        lines = (
            f"{k} {' '.join(f'{w}:1' for w in own)}\n" for k, own in zip(y, words, strict=True)
        )
        (folder / f"{site}.svmlight").write_text("".join(lines))
    keys = {"data": {"kind": "text", "path": str(folder)}, "targets": ["t"], "method": "linear"}
    weighed = run(keys, tmp_path / "weighed")["targets"]["t"]["accuracy"]
    monkeypatch.setattr("fedmdmn.methods.linear.word_scales", lambda *_: 1.0)
    assert weighed > run(keys, tmp_path / "even")["targets"]["t"]["accuracy"] + 0.025
