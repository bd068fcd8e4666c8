# The GMM system: a clean-speech GMM, with noise, level and channel from the recording.

# Free to change when loading.
estimator: max  # max, pla, vts or multidim
slopes: null  # for pla; null is PLA(3)
max_attenuation: 23  # dB

# Fixed by training.
sample_rate: 16000
frame_length: 512
window: root_hann
components: 16
subbands: 3

stft: !new:mixmax_sb.stages.Stft
    sample_rate: !ref <sample_rate>
    frame_length: !ref <frame_length>
    window: !ref <window>

gmm: !new:mixmax_sb.stages.SpeechGmm
    stft: !ref <stft>
    components: !ref <components>
    subbands: !ref <subbands>

adaptation: !new:mixmax_sb.stages.LocalAdaptation
    floor_seconds: 1.6
    noise_seconds: 2.5
    channel_seconds: 3.0
    step_decibels: 12

prior: !new:mixmax_sb.stages.ContextualGmmPrior
    stft: !ref <stft>
    gmm: !ref <gmm>
    bands: 24
    temperature: 4.0
    drift_seconds: 0.2
    variance_seconds: 1.0
    refined: true
    passband: 0.85

inference: !new:mixmax_sb.stages.PriorInference
    prior: !ref <prior>
    estimator: !ref <estimator>
    slopes: !ref <slopes>

gain: !new:mixmax_sb.stages.PresenceGain
    smoothing: 0.2
    keep_onsets: true

upper_band: !new:mixmax_sb.stages.TrackedUpperBand
    bands: 24

enhancer: !new:mixmax_sb.enhancer.Enhancer
    stft: !ref <stft>
    adaptation: !ref <adaptation>
    inference: !ref <inference>
    gain: !ref <gain>
    max_attenuation: !ref <max_attenuation>
    upper_band: !ref <upper_band>
    fade: null  # The prior sees the SNR, and has learned to pass what is clean.
    remove_offset: true

modules:
    enhancer: !ref <enhancer>

pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer
    loadables:
        model: !ref <enhancer>
    custom_hooks:
        model: !name:mixmax_sb.checkpoint.load_model
