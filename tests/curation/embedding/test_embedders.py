import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.datasets import load_sample_images
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from skdiverse import KCenterSelector
from skdiverse.curation import ImageEmbedder, TextEmbedder
from tests.curation.pools import blotches, write_images

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")


def test_clip_embeddings_are_those_of_the_models_own_forward_pass(tiny_clip, tmp_path):
    paths, texts = write_images(tmp_path, 11), ["a", "a heron", "very long " * 20]
    inputs = transformers.AutoProcessor.from_pretrained(tiny_clip)(
        images=[blotches(i) for i in range(11)],
        text=texts,
        return_tensors="pt",
        padding=True,
        truncation=True,
        max_length=24,
    )
    with torch.inference_mode():
        expected = transformers.CLIPModel.from_pretrained(tiny_clip)(**inputs)
    images = ImageEmbedder(tiny_clip).transform(paths)
    assert images.dtype == np.float32
    np.testing.assert_allclose(images, expected.image_embeds, atol=1e-5)
    found = TextEmbedder(tiny_clip, batch_size=2).transform(texts)
    np.testing.assert_allclose(found, expected.text_embeds, atol=1e-5)


def test_a_pretrained_model_sees_a_large_jpeg_as_it_would_at_full_size(tmp_path):
    photos = [Image.fromarray(a).resize((2560, 1708)) for a in load_sample_images().images]
    for i, photo in enumerate(photos):
        photo.save(tmp_path / f"{i}.jpg", quality=95)
    embedder = ImageEmbedder("facebook/dinov2-small")
    found = embedder.transform(sorted(tmp_path.iterdir()))
    model = transformers.AutoModel.from_pretrained(embedder.model)
    with torch.inference_mode():
        inputs = embedder.encoder_.preparer(photos, return_tensors="pt")
        expected = model(**inputs).pooler_output
    np.testing.assert_allclose(embedder.transform(photos), normalize(expected), atol=1e-3)
    cosines = found @ normalize(expected).T
    assert cosines.diagonal().min() > 0.98
    assert cosines[0, 1] < 0.3


def test_paths_pictures_arrays_and_columns_agree(tiny_clip, tmp_path):
    embedder, paths = ImageEmbedder(tiny_clip), write_images(tmp_path, 3)
    expected, pictures = embedder.transform(paths), [blotches(i) for i in range(3)]
    names = pd.DataFrame({"file": list(map(str, paths))}, index=[5, 3, 9])
    for X in (pictures, np.stack(pictures), names, names["file"]):
        np.testing.assert_array_equal(embedder.transform(X), expected)
    grey = pictures[0].convert("L")
    np.testing.assert_array_equal(*embedder.transform([grey, np.asarray(grey)]))


def test_threads_change_nothing_and_torch_is_left_as_it_was(tiny_clip, tmp_path):
    paths, before = write_images(tmp_path, 30), torch.get_num_threads()
    one, three = (ImageEmbedder(tiny_clip, n_jobs=n).transform(paths) for n in (1, 3))
    np.testing.assert_array_equal(one, three)
    assert torch.get_num_threads() == before


def test_in_a_pipeline(tiny_clip, tmp_path):
    embedder = ImageEmbedder(tiny_clip, normalize=False)
    chosen = clone(make_pipeline(embedder, KCenterSelector(3))).fit_transform(
        write_images(tmp_path, 9)
    )
    assert chosen.shape == (3, 16)
    assert not np.allclose(np.linalg.norm(chosen, axis=1), 1)


def test_a_very_thin_image_is_not_blown_up(tiny_clip):
    embedder, thin = ImageEmbedder(tiny_clip), blotches(0, (1, 3_000_000))
    centre = thin.crop((0, 1_499_990, 1, 1_500_010))
    np.testing.assert_allclose(*embedder.transform([thin, centre]), atol=1e-3)


def test_a_pooler_with_random_weights_is_never_used(tmp_path):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = transformers.ViTConfig(**sizes, num_attention_heads=2, image_size=32)
    transformers.ViTForImageClassification(config).save_pretrained(tmp_path)
    transformers.ViTImageProcessorPil(size=32).save_pretrained(tmp_path)
    first, second = (ImageEmbedder(tmp_path).transform([blotches(0)]) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    with pytest.raises(ValueError, match="does not embed texts"):
        TextEmbedder(tmp_path).fit()


def test_bad_input_is_named(tiny_clip, tmp_path):
    with pytest.raises(OSError, match=r"gone\.jpg"):
        ImageEmbedder(tiny_clip).transform([blotches(0), tmp_path / "gone.jpg"])
    with pytest.raises(ValueError, match="single value"):
        TextEmbedder(tiny_clip).transform("heron")
    with pytest.raises(ValueError, match="one colour image"):
        ImageEmbedder(tiny_clip).transform(np.asarray(blotches(0)))
    with pytest.raises(ValueError, match="one is nan"):
        TextEmbedder(tiny_clip).transform(["heron", np.nan])
    with pytest.raises(ValueError, match=r"shape \(5,\)"):
        ImageEmbedder(tiny_clip).transform(np.zeros((2, 5)))
    with pytest.raises(ValueError, match="device 'abacus'"):
        ImageEmbedder(tiny_clip, device="abacus").fit()
    with pytest.raises(OSError, match="Cannot load the model"):
        ImageEmbedder(tmp_path).fit()
