import gc
import os
from pathlib import Path

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")

ROOT = Path(__file__).parents[1]


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all that the tests imported


@pytest.fixture(autouse=True, scope="session")
def no_waiting_for_the_disk():
    """Only a power cut could tell, and a tiny run would wait a dozen times."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda handle: None)
        yield


@pytest.fixture
def brief_survey(monkeypatch):
    """For tests that do not judge the sites' distances: the survey is a third of a tiny run.

    It holds in this process only, so such a run cannot be compared with another process's.
    """
    from fedmdmn.diagnostics.survey import Survey

    train = Survey.train
    monkeypatch.setattr(Survey, "train", lambda *given: train(*given[:-1], exchanges=2))


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets: $FEDMDMN_DATA, or ../shared/data beside the checkout."""
    folder = Path(os.environ.get("FEDMDMN_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no copy of the real data sets; set FEDMDMN_DATA")
    return folder


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Tiny random models of two blocks each, saved with a task's last layer as real ones are."""
    from fedmdmn.data.images.framing import TRANSFORMERS
    from fedmdmn.models.encoders.families import TEXT_MODELS

    transformers = pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("models")
    text = {"vocab_size": 10, "hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    for name in TEXT_MODELS:
        config = transformers.AutoConfig.for_model(name, max_position_embeddings=8, **text)
        transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder / name)
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8, 8], depths=[1, 1])
    transformers.ResNetForImageClassification(config).save_pretrained(folder / "resnet")
    for name in TRANSFORMERS:
        config = transformers.AutoConfig.for_model(name, image_size=16, patch_size=4, **text)
        transformers.AutoModel.from_config(config).save_pretrained(folder / name)
    words = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]", "good", "bad"]
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)})
    tokenizer.save_pretrained(folder / "bert")
    return folder
