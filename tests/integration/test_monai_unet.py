"""A MONAI 3-D U-Net trains under autocast with each of our losses in place of MONAI's."""

import pytest
import torch

import geoskel_ops

monai = pytest.importorskip("monai")

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
SHAPE = (12, 16, 20)
SPACING = (2.0, 0.8, 0.8)
CLASSES = 3
STEPS = 15

CLASS_MAP = {"activation": "softmax", "include_background": False}
PHYSICAL = {**CLASS_MAP, "spacing": SPACING}
LOSSES = {
    "whd": lambda: geoskel_ops.WeightedHausdorffLoss(**PHYSICAL),
    "whd_soft": lambda: geoskel_ops.WeightedHausdorffLoss(soft_min=-9, **PHYSICAL),
    "gwc": lambda: geoskel_ops.GeometricCrossEntropyLoss(**PHYSICAL),
    # A new net has no probability above the default threshold, and so would get no gradient.
    "ppl": lambda: geoskel_ops.PatchPointLoss(patch_size=4, threshold=0.2, **CLASS_MAP),
    "geoskeleton": lambda: geoskel_ops.GeoSkeletonLoss(**PHYSICAL),
    "boundary": lambda: geoskel_ops.BoundaryLoss(**PHYSICAL),
    "hausdorff_dt": lambda: geoskel_ops.HausdorffDTLoss(**PHYSICAL),
    "cldice": lambda: geoskel_ops.SoftClDiceLoss(**CLASS_MAP),
}


def scans(device):
    """A vessel and a lesion in noise, as MONAI batches them: MetaTensors, (B, 1, D, H, W) float labels."""
    generator = torch.Generator().manual_seed(0)
    samples = []
    for offset in (0, 3):
        label = torch.zeros(1, *SHAPE, dtype=torch.long)
        label[:, 3:5, 3 + offset : 5 + offset, 2:18] = 1
        label[:, 7:10, 9:13, 4 + offset : 9 + offset] = 2
        image = torch.tensor([0.0, 1.0, -1.0])[label] + 0.2 * torch.randn(label.shape, generator=generator)
        samples.append({"image": image, "label": label.float()})
    dataset = monai.data.Dataset(samples, monai.transforms.EnsureTyped(["image", "label"]))
    batch = next(iter(monai.data.DataLoader(dataset, batch_size=2)))
    assert isinstance(batch["label"], monai.data.MetaTensor)
    return batch["image"].to(device), batch["label"].to(device)


def unet(device):
    torch.manual_seed(0)
    return monai.networks.nets.UNet(3, 1, CLASSES, channels=(4, 8), strides=(2,), num_res_units=1).to(device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_alone_trains_the_net(name, device):
    (images, labels), net, criterion = scans(device), unet(device), LOSSES[name]()
    optimizer = torch.optim.Adam(net.parameters(), lr=0.02)
    scaler = torch.amp.GradScaler(device, init_scale=16, enabled=device == "cuda")
    history = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        with torch.autocast(device):
            logits = net(images)
            loss = criterion(logits, labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        history.append(loss.item())

    assert logits.dtype == torch.get_autocast_dtype(device)
    assert loss.dtype == torch.float32
    assert all(parameter.isfinite().all() for parameter in net.parameters())
    assert history[-1] < 0.9 * history[0]


@pytest.mark.parametrize("device", DEVICES)
def test_hausdorff_dt_gives_the_net_the_same_gradient_as_monais(device):
    (images, labels), net = scans(device), unet(device)
    theirs = monai.losses.HausdorffDTLoss(softmax=True, to_onehot_y=True, include_background=False)
    ours = geoskel_ops.HausdorffDTLoss(**CLASS_MAP)
    logits = net(images)

    def gradient(criterion):
        parts = torch.autograd.grad(criterion(logits, labels), list(net.parameters()), retain_graph=True)
        return torch.nn.utils.parameters_to_vector(parts)

    actual, expected = gradient(ours), gradient(theirs)
    assert (actual - expected).norm() < 1e-4 * expected.norm()
