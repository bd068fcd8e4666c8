"""The stages that a hyperpyyaml file composes into an enhancer."""

from mixmax_sb.stages.adaptation import LeadingNoise, LocalAdaptation
from mixmax_sb.stages.estimators import Estimator, Max, Multidim, Pla, Vts
from mixmax_sb.stages.gain import MmseGain, PresenceGain
from mixmax_sb.stages.gmm import SpeechGmm
from mixmax_sb.stages.gmm_prior import GmmPrior
from mixmax_sb.stages.inference import MixtureInference, PriorInference
from mixmax_sb.stages.neural_prior import NeuralPrior
from mixmax_sb.stages.stft import Stft

__all__ = [
    "Estimator",
    "GmmPrior",
    "LeadingNoise",
    "LocalAdaptation",
    "Max",
    "MixtureInference",
    "MmseGain",
    "Multidim",
    "NeuralPrior",
    "Pla",
    "PresenceGain",
    "PriorInference",
    "SpeechGmm",
    "Stft",
    "Vts",
]
