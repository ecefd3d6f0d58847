"""What cannot be trained is refused from the recipe, or as soon as the networks are built."""

import pytest

from models.small import small_model
from twostream.errors import InputError
from twostream.recipes.loading import load_recipe


@pytest.mark.parametrize(
    ("recipe", "overrides", "reason"),
    [
        ("c3d", "model.fusion=gated", "a fusion needs a flow stream"),
        ("tsn", "model.end_to_end=true", "mean is fitted to finished streams"),
        ("two-stream-2014", "model.end_to_end=true", "svm is fitted to finished streams"),
        ("tsn", "model.temporal=pool3d", "fusion=mean and segments=3, set model.temporal=average"),
        ("tsn", "model.temporal=pool3d model.fusion=map_bilinear", "set model.temporal=average"),
        ("tsn", "model.temporal=conv3d model.fusion=map_max", "set model.temporal=pool3d"),
        ("conv-fusion", "model.temporal=conv3d model.segments=1", "model.segments of 2 or more"),
        ("tsn", "model.flow.network={} model.flow.size=100", "128 or more that 8 divides"),
        ("tsn", "model.flow.network={} model.flow.stacking=trajectory", "gives plain stacks"),
    ],
)
def test_refused_from_the_recipe(recipe, overrides, reason):
    with pytest.raises(InputError, match=reason):
        load_recipe(recipe, overrides.split())


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"rgb": {"backbone": "test_vit"}}, "chain of 2D layers, which test_vit is not"),
        ({"flow": {"backbone": "i3d", "length": 4}}, "chain of 2D layers, which i3d is not"),
        ({"rgb": {"backbone": "grid"}}, "chain of 2D layers, which grid is not"),
        ({"flow": {"backbone": "resnet10t"}}, "RGB's has 96 channels and flow's 512"),
        ({"layer": "layer3"}, "no feature map called 'layer3'.*did you mean 'layer3.0'"),
        ({"layer": "top"}, "it has conv1.0, "),
        ({"layer": "layer2.0", "fusion": "map_concat"}, "choose a later layer, or use map_conv"),
        *(
            ({"fusion": name, "width": None, "flow": {"backbone": "grid"}}, "96 and 32 wide")
            for name in ("weighted", "gated")
        ),
    ],
)
def test_refused_from_the_networks(settings, reason):
    with pytest.raises(InputError, match=reason):
        small_model(**{"fusion": "map_conv"} | settings)


@pytest.mark.parametrize(
    ("override", "over_time", "depth"),
    [
        ("model.fusion=map_conv", "conv3d", 5),
        ("model.fusion=map_max", "pool3d", 5),
        ("model.fusion=map_bilinear", "average", 1),
        ("model.fusion=gated", "average", 1),
        ("model.segments=1", "average", 1),
    ],
)
def test_conv_fusion_does_as_much_over_time_as_an_override_allows(override, over_time, depth):
    model = load_recipe("conv-fusion", [override]).model

    assert (model.over_time, model.snippets_per_view) == (over_time, depth)
