"""The stages that a hyperpyyaml file composes into an enhancer, and their base classes."""

from mixmax_sb.stages.adaptation import Adaptation, LeadingNoise, LocalAdaptation
from mixmax_sb.stages.base import Stage
from mixmax_sb.stages.channels import ChannelLinks
from mixmax_sb.stages.estimators import Estimator, Max, Multidim, Pla, Vts
from mixmax_sb.stages.filter_gain import FilterGain
from mixmax_sb.stages.gain import GainRule, MmseGain, PresenceGain
from mixmax_sb.stages.gmm import SpeechGmm
from mixmax_sb.stages.gmm_context import ContextualGmmPrior
from mixmax_sb.stages.gmm_prior import GmmPrior
from mixmax_sb.stages.inference import Inference, MixtureInference, PriorInference
from mixmax_sb.stages.neural_prior import NeuralPrior
from mixmax_sb.stages.prior import Prior
from mixmax_sb.stages.stft import Stft
from mixmax_sb.stages.tracked_band import TrackedUpperBand
from mixmax_sb.stages.upper_band import UpperBand, UpperPrior

__all__ = [
    "Adaptation", "ChannelLinks", "ContextualGmmPrior", "Estimator", "FilterGain", "GainRule",
    "GmmPrior", "Inference", "LeadingNoise", "LocalAdaptation", "Max", "MixtureInference",
    "MmseGain", "Multidim", "NeuralPrior", "Pla", "PresenceGain", "Prior", "PriorInference",
    "SpeechGmm", "Stage", "Stft", "TrackedUpperBand", "UpperBand", "UpperPrior", "Vts",
]  # fmt: skip
