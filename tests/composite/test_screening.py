"""Masks, fills and overlapping tiles in random combinations, against NumPy."""

import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt

import landloom as ll
from landloom.read import pixels
from support.archives import ORIGIN, make_item, quietly, write_tif

SIDE, CLOUD = 48, 8
CORNERS = [(0, 0), (16, 16), (0, 16), (16, 0)]


def placed(values, fills, corner, factor):
    """A scene's values on the whole grid, averaged over cells of `factor` pixels."""
    whole = np.full((SIDE, SIDE), np.nan)
    whole[corner[0] : corner[0] + 32, corner[1] : corner[1] + 32] = np.where(fills, np.nan, values)
    cells = whole.reshape(SIDE // factor, factor, -1, factor).transpose(1, 3, 0, 2)
    return quietly(np.nanmean, cells.reshape(factor**2, SIDE // factor, -1))


@pytest.mark.parametrize("seed", range(12))
def test_any_types_and_fills_with_overlaps_buffers_shrinking_and_split_reads(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    dtype, code_type = ["u2", "f8", "i8", "f4"][seed % 4], rng.choice(["u1", "u2", "f4", "i8"])
    buffer_m, factor = [(0, 1), (25, 1), (0, 4)][seed % 3]
    stated, tagged, code_stated, code_tagged = (rng.choice([None, fill]) for fill in (7, 9, 1, 100))
    items, passes = [], np.full((3, SIDE // factor, SIDE // factor), np.nan)
    for day, (observed, count) in enumerate(zip(passes, (4, 1, 2), strict=True), 1):
        free = np.ones(observed.shape, bool)
        for rank, corner in enumerate(CORNERS[:count]):
            values = rng.choice([7, 9, *range(20, 60)], (32, 32)).astype(dtype)
            codes = rng.choice([4] * 30 + [CLOUD, 1, 100], (16, 16)).astype(code_type)
            origin = ORIGIN[0] + 10 * corner[1], ORIGIN[1] - 10 * corner[0]
            name, bands = f"{day}-{9 - rank}", {"value": values, "codes": codes}
            items += [make_item(tmp_path, name, f"2023-05-0{day}", bands, collection="a", origin=origin, nodata=tagged)]
            write_tif(items[-1]["assets"]["codes"]["href"], codes, origin=origin, pixel=20, nodata=code_tagged)

            codes = codes.repeat(2, 0).repeat(2, 1)
            values = placed(values, (values == stated) | (values == tagged), corner, factor)
            cloud = placed(codes == CLOUD, (codes == code_stated) | (codes == code_tagged), corner, factor)
            clear = distance_transform_edt(~(cloud > 0)) > buffer_m / 10 if (cloud > 0).any() else True
            claimed = free & ~np.isnan(values + cloud)
            observed[claimed & clear] = values[claimed & clear]
            free &= ~claimed

    names = {"bits": {3: "cloud"}} if rng.random() < 0.5 else {"classes": {CLOUD: "cloud"}}
    rules = {"value": {"nodata": stated}, "codes": {"nodata": code_stated, **names}}
    scenes = ll.search(items, profile={"bands": rules, "mask": {"band": "codes", "hide": ["cloud"]}})
    monkeypatch.setattr(pixels, "_LARGEST_READ_PX", rng.choice([100, 2**24]))
    cube = ll.composite(scenes, "value", cloud_buffer=buffer_m, resolution=10 * factor, tile=20).compute()
    np.testing.assert_allclose(cube.value[0], quietly(np.nanmedian, passes), rtol=1e-5)
    np.testing.assert_array_equal(cube["count"][0], np.isfinite(passes).sum(0))


def test_a_band_coarser_than_its_quality_band_is_hidden_by_cloud_in_any_corner(tmp_path):
    codes = np.full((6, 6), 4, "u1")
    codes[0, 0] = CLOUD
    item = make_item(tmp_path, "a", "2023-05-01", {"value": np.ones((6, 6), "u2"), "codes": codes}, collection="a")
    for name, values, pixel in ("value", np.ones((2, 2), "u2"), 60), ("codes", codes, 20):
        item["assets"][name] = {"href": str(write_tif(tmp_path / f"{name}.tif", values, pixel=pixel))}
    profile = {"bands": {"codes": {"classes": {CLOUD: "cloud"}}}, "mask": {"band": "codes", "hide": ["cloud"]}}
    cube = ll.composite(ll.search([item], profile=profile), "value")
    np.testing.assert_array_equal(cube["count"][0], [[0, 1], [1, 1]])
