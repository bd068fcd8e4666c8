# The neural system: small networks give each frame's priors, and refine the estimator's result.

# Free to change when loading.
estimator: max  # max, pla, vts or multidim
slopes: null  # for pla; null is PLA(3)
max_attenuation: 35  # dB

# Fixed by training.
sample_rate: 16000
frame_length: 512
window: root_hann
bands: 96
units: 128
layers: 1
expansion: 192

stft: !new:mixmax_sb.stages.Stft
    sample_rate: !ref <sample_rate>
    frame_length: !ref <frame_length>
    window: !ref <window>

adaptation: !new:mixmax_sb.stages.LocalAdaptation
    floor_seconds: 1.6
    noise_seconds: 2.5
    channel_seconds: 3.0
    step_decibels: 12

prior: !new:mixmax_sb.stages.NeuralPrior
    stft: !ref <stft>
    bands: !ref <bands>
    units: !ref <units>
    layers: !ref <layers>
    level_seconds: 0.25
    backward: true
    stand_in: true
    expansion: !ref <expansion>
    release: true
    passband: 0.9

inference: !new:mixmax_sb.stages.PriorInference
    prior: !ref <prior>
    estimator: !ref <estimator>
    slopes: !ref <slopes>

gain: !new:mixmax_sb.stages.FilterGain
    stft: !ref <stft>
    units: !ref <units>
    top_hertz: 3750
    planes: 16
    kernels: [[3, 3], [1, 3], [3, 1]]  # frames and bins

upper_band: !new:mixmax_sb.stages.UpperBand
    prior: !new:mixmax_sb.stages.UpperPrior
        stft: !ref <stft>
        bands: 24
        units: 48
        expansion: 48
        release: true
    tracked: !new:mixmax_sb.stages.TrackedUpperBand
        bands: 24

enhancer: !new:mixmax_sb.enhancer.Enhancer
    stft: !ref <stft>
    adaptation: !ref <adaptation>
    inference: !ref <inference>
    gain: !ref <gain>
    max_attenuation: !ref <max_attenuation>
    upper_band: !ref <upper_band>
    fade: null  # The network decides what is clean.
    remove_offset: true

modules:
    enhancer: !ref <enhancer>

pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer
    loadables:
        model: !ref <enhancer>
    custom_hooks:
        model: !name:mixmax_sb.checkpoint.load_model
