import pytest
import safetensors

from models.small import save, small_model
from twostream.datasets.sample import Sample
from twostream.errors import InputError
from twostream.models.saved import read_model


@pytest.fixture
def folder(tmp_path):
    return save(
        small_model(fusion="gated"),
        tmp_path / "model",
        trained_groups=("run/g01",),
        trained_contents=("ab",),
    )


def test_a_model_is_json_and_safetensors_that_other_programs_can_read(folder):
    assert sorted(entry.path for entry in folder.walk()) == ["model.json", "model.safetensors"]
    about = (folder / "model.json").read_json()
    assert (about["format"], about["model"]["fusion"]) == (2, "gated")
    with safetensors.safe_open(str(folder / "model.safetensors"), "numpy") as weights:
        assert weights.get_tensor("streams.flow.head.weight").shape == (3, 96)


def test_a_newer_format_is_refused_by_name_whatever_else_has_changed(folder):
    (folder / "model.json").write_json({"format": 3, "towers": []})

    with pytest.raises(InputError, match=r"has format 3, .* up to format 2; upgrade twostream"):
        read_model(folder)


@pytest.mark.parametrize("content", [b"", b"[]", b"{}", b'{"format": "one"}', b'{"format": 1}'])
def test_a_damaged_description_is_refused(folder, content):
    (folder / "model.json").write_bytes(content)

    with pytest.raises(InputError, match=r"model\.json is damaged"):
        read_model(folder)


@pytest.mark.parametrize("harm", ["missing", "cut", "another's"])
def test_wrong_weights_are_refused(folder, tmp_path, harm):
    weights = folder / "model.safetensors"
    if harm == "missing":
        weights.delete()
    elif harm == "cut":
        weights.write_bytes(weights.read_bytes()[:-1])
    else:
        other = save(small_model(fusion="weighted"), tmp_path / "other")
        weights.write_bytes((other / "model.safetensors").read_bytes())

    with pytest.raises(InputError, match="is missing, damaged or another model's"):
        read_model(folder)


def test_a_model_refuses_the_groups_that_it_trained_on(folder):
    _, card = read_model(folder)

    fresh, same_group = Sample("a", "cd", (0,), "run/g02"), Sample("b", "ef", (0,), "run/g01")

    card.refuse_seen([fresh], card.classes)
    card.refuse_seen([same_group], ["another dataset's"])
    with pytest.raises(InputError, match="1 of this split's test groups, such as 'run/g01'"):
        card.refuse_seen([fresh, same_group], card.classes)
    with pytest.raises(InputError, match="such as 'renamed'"):
        card.refuse_seen([Sample("c", "ab", (0,), "renamed")], ["another dataset's"])
