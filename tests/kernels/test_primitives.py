"""Each of csrc/primitives alone, on the emulated CUDA back end."""

import emulation
import pytest
import torch

pytestmark = pytest.mark.usefixtures("emulating")
SIDES = [(1, 1, 1), (1, 37, 300), (1, 140, 21), (70, 5, 19)]


def as_rows(points):
    return points.T.float().contiguous()


def tile_order(pixels):
    """Blocks of 64 tiles in memory order, and their tiles along a Z-order curve."""
    is_deep = bool(pixels[:, 0].any())
    bits = range(5, 3, -1) if is_deep else range(6, 3, -1)
    keys = [
        (*(at >> (bits[0] + 1) for at in pixel), *(at >> bit & 1 for bit in bits for at in pixel))
        for pixel in pixels.tolist()
    ]
    return sorted(range(len(keys)), key=keys.__getitem__)


@pytest.mark.parametrize("team", [1, 3, 8])
@pytest.mark.parametrize("size", [0, 1, 257, 100_000])
def test_emulated_sums_are_compensated(size, team):
    values, total = torch.full((size,), 0.1), torch.zeros(1)
    emulation.probe("sum", values, size, team, total)
    assert total.item() == pytest.approx(values.double().sum().item(), rel=3e-7)


@pytest.mark.parametrize("team", [1, 2, 8])
def test_emulated_scan_over_a_team(team):
    rows = torch.randn(team, 32)
    expected = torch.cat([torch.full((1, 32), -torch.inf), rows.cummax(0).values[:-1]])
    emulation.probe("scan", rows, team)
    assert torch.equal(rows, expected)


@pytest.mark.parametrize("exponent", [0.0, 0.5, 1.0, 2.0, 2.7, 4.0, 9.0, 13.0])
def test_emulated_powers(exponent):
    values = torch.linspace(0, 3, 50)
    expected = values**exponent
    emulation.probe("powers", values, len(values), exponent)
    torch.testing.assert_close(values, expected, rtol=2e-6, atol=0)


@pytest.mark.parametrize("sides", SIDES, ids=str)
def test_emulated_positions_along_runs(sides):
    expected = as_rows(torch.ones(sides).nonzero())
    positions = torch.empty_like(expected)
    emulation.probe("positions", *sides, positions)
    assert torch.equal(positions, expected)


@pytest.mark.parametrize("sides", SIDES, ids=str)
def test_emulated_listing_of_pixels(sides):
    mask = torch.rand(sides) < 0.1
    mask[-1, -1, -1] = True
    pixels = mask.nonzero()
    listed, count, arrivals = torch.empty(3, len(pixels)), torch.tensor([len(pixels)]).int(), torch.zeros(1).int()
    emulation.probe("listing", *sides, mask, listed, count, arrivals)
    assert torch.equal(listed, as_rows(pixels[tile_order(pixels)]))
    assert (count.item(), arrivals.item()) == (len(pixels), 0)


@pytest.mark.parametrize("sides", SIDES[1:], ids=str)
@pytest.mark.parametrize("count", [129, 1100])
def test_emulated_sort_is_stable(sides, count):
    pixels = (torch.rand(count, 3) * torch.tensor(sides)).long()
    points = as_rows(pixels + 0.4 * torch.rand(count, 3))
    expected = points[:, tile_order(pixels)]
    emulation.probe("order", *sides, points, torch.tensor([count]).int())
    assert torch.equal(points, expected)


@pytest.mark.parametrize("count", [1, 33, 40_000])
def test_emulated_boxes_in_a_zone(count):
    points = torch.randn(count, 3).cumsum(0)
    start, stop = points[-1] - 9, points[-1] + 9
    expected = [bool(((box.amin(0) < stop) & (box.amax(0) >= start)).all()) for box in points.split(32)]
    is_visited = torch.zeros(len(expected), dtype=torch.bool)
    emulation.probe("boxes", as_rows(points), torch.tensor([count]).int(), torch.cat([start, stop]), is_visited)
    assert is_visited.tolist() == expected
