"""Which candidates answer for which objects, and what their errors cost."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torchvision.ops import complete_box_iou_loss, generalized_box_iou_loss

from edgenet.models.detection.yolo import Candidates

CROWD = -1
"""The class of a region of many objects, in which a candidate is not taught to be background."""
MAX_ANCHOR_RATIO = 4.0
BOX_WEIGHT = 3.0


def detection_loss(candidates: Candidates, targets: list[Tensor]) -> Tensor:
    """Complete-IoU loss on boxes, and cross-entropy on classes and on objectness, whose target is the overlap.

    `targets` holds for each image (objects, 5): xyxy in input pixels, and the class.
    """
    counted = torch.ones_like(candidates.logits[..., 0])
    cell_centres = candidates.grid[0] + candidates.grid[1] / 2
    images, chosen, wanted = [], [], []
    for image, rows in enumerate(targets):
        crowds, objects = rows[rows[:, 4] == CROWD, None], rows[rows[:, 4] != CROWD]
        counted[image, ((cell_centres > crowds[..., :2]) & (cell_centres < crowds[..., 2:4])).all(2).any(0)] = 0
        candidate, owner = assign(candidates.grid, objects[:, :4])
        images.append(torch.full_like(candidate, image))
        chosen.append(candidate)
        wanted.append(objects[owner])
    positive, truth = (torch.cat(images), torch.cat(chosen)), torch.cat(wanted)

    boxes, class_logits = candidates.boxes[positive], candidates.logits[positive][:, 1:]
    objectness = torch.zeros_like(counted)
    objectness[positive] = (1 - generalized_box_iou_loss(boxes.detach(), truth[:, :4])).clamp(0)
    counted[positive] = 1
    classes = torch.zeros_like(class_logits).scatter_(1, truth[:, 4:].long(), 1)
    total = (
        BOX_WEIGHT * complete_box_iou_loss(boxes, truth[:, :4], "sum")
        + binary_cross_entropy_with_logits(candidates.logits[..., 0], objectness, counted, reduction="sum")
        + binary_cross_entropy_with_logits(class_logits, classes, reduction="sum")
    )
    return total / max(len(truth), len(targets))


def assign(grid: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Candidates, and the box that each must find.

    A box takes every candidate that can reach its centre and has a like anchor, or failing that the likest. A
    candidate that several boxes want goes to the one that suits it best.
    """
    corner, extent, anchor = grid
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    owner, candidate = ((centres[:, None] >= corner) & (centres[:, None] < corner + extent)).all(2).nonzero().T
    ratio = anchor_ratio(sizes[owner], anchor[candidate])
    alike = (ratio < MAX_ANCHOR_RATIO) | _is_least(ratio, owner, len(boxes))
    owner, candidate, ratio = owner[alike], candidate[alike], ratio[alike]
    off_centre = ((centres[owner] - corner[candidate]) / extent[candidate] - 0.5).norm(dim=1)
    best = _is_least(ratio.log() + off_centre, candidate, len(corner))
    return candidate[best], owner[best]


def anchor_ratio(sizes: Tensor, anchors: Tensor) -> Tensor:
    """The larger factor by which width or height differs: 1 where they are equal."""
    return torch.maximum(sizes / anchors, anchors / sizes).amax(-1)


def _is_least(values: Tensor, group: Tensor, groups: int) -> Tensor:
    return values == values.new_full((groups,), torch.inf).scatter_reduce(0, group, values, "amin")[group]
