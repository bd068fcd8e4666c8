# The neural system of release 0.1.0: a causal network, and a real gain. Its runs resume with this.

# Free to change when loading.
estimator: max  # max, pla, vts or multidim
slopes: null  # for pla; null is PLA(3)
max_attenuation: 35  # dB

# Fixed by training.
sample_rate: 16000
frame_length: 512
window: root_hann
bands: 80
units: 160
layers: 2

stft: !new:mixmax_sb.stages.Stft
    sample_rate: !ref <sample_rate>
    frame_length: !ref <frame_length>
    window: !ref <window>

adaptation: !new:mixmax_sb.stages.LocalAdaptation
    floor_seconds: 1.6
    noise_seconds: 2.5
    channel_seconds: 3.0

prior: !new:mixmax_sb.stages.NeuralPrior
    stft: !ref <stft>
    bands: !ref <bands>
    units: !ref <units>
    layers: !ref <layers>

inference: !new:mixmax_sb.stages.PriorInference
    prior: !ref <prior>
    estimator: !ref <estimator>
    slopes: !ref <slopes>

gain: !new:mixmax_sb.stages.PresenceGain
    smoothing: 0.1

enhancer: !new:mixmax_sb.enhancer.Enhancer
    stft: !ref <stft>
    adaptation: !ref <adaptation>
    inference: !ref <inference>
    gain: !ref <gain>
    max_attenuation: !ref <max_attenuation>

modules:
    enhancer: !ref <enhancer>

pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer
    loadables:
        model: !ref <enhancer>
    custom_hooks:
        model: !name:mixmax_sb.checkpoint.load_model
