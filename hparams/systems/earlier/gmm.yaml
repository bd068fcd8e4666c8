# An earlier system named gmm, for the runs and the front ends that were saved with it.

# Free to change when loading.
estimator: max  # max, pla, vts or multidim
slopes: null  # for pla; null is PLA(3)
max_attenuation: 30  # dB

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

prior: !new:mixmax_sb.stages.GmmPrior
    gmm: !ref <gmm>
    bands: 48
    temperature: 8.0
    drift_seconds: 0.2
    variance_seconds: 1.0
    refined: true

inference: !new:mixmax_sb.stages.PriorInference
    prior: !ref <prior>
    estimator: !ref <estimator>
    slopes: !ref <slopes>

gain: !new:mixmax_sb.stages.PresenceGain
    smoothing: 0.2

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
