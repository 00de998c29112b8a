"""Fitting a model folder's confidences to gold trees."""

from collections.abc import Sequence

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.folder import Calibration
from fairseq_syntax.inference.parser import Parser
from fairseq_syntax.trees.calibration import calibrated, fit_curve, log_loss, outcomes
from fairseq_syntax.trees.tree import Tree


def calibrate(parser: Parser, gold: Sequence[Tree], projective: bool = False) -> None:
    """Fit each kind of confidence, make the one that then predicts errors best the default, and save both."""
    curves, losses = {}, {}
    for kind in parser.confidences:
        confidences, right = outcomes(
            zip(parser.parse_uncalibrated(gold, kind, projective), gold, strict=True)
        )
        if not len(right):
            raise InputError("the gold trees have no annotated word to calibrate on")
        curves[kind] = fit_curve(confidences, right)
        losses[kind] = log_loss(calibrated(confidences, curves[kind]), right)
    parser.calibration = Calibration(curves=curves, default=min(losses, key=losses.__getitem__))
    parser.confidence = parser.calibration.default
    parser.settings.calibrations[parser.settings.head_name(parser.scheme)] = parser.calibration
    parser.settings.save(parser.folder)
